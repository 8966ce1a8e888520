name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix: {python: ["3.11", "3.13"]}
    # Debian, because .ci/run installs Chromium and Redis with apt.
    container: {image: "python:${{ matrix.python }}-bookworm", options: --init}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 20}
      - run: bash .ci/run

  compiled:
    runs-on: ubuntu-latest
    strategy:
      matrix: {python: ["3.11", "3.13"]}
    container: {image: "python:${{ matrix.python }}-bookworm", options: --init}
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/compiled

  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait toolstitch
      - name: The image does not run as root
        run: test "$(docker compose exec -T toolstitch id -u)" != 0
      - name: The application beside it gets two calls
        run: test "$(docker compose run --rm -T app | grep -c get_weather)" = 2
      - if: always()
        run: docker compose logs && docker compose down
