# yaml-language-server: $schema=config.schema.json
# Run with: toolstitch serve --config config.example.yaml
# docs/configuration.md lists every key. ${VAR} and ${VAR:-default} come from the environment.

server:
  host: 127.0.0.1
  port: 8787
  # Keys that clients must present. Off loopback, a stored api_key needs them.
  # client_keys: ["${PROXY_KEY}"]

# /v1/... is routed by the request's model. Each upstream is also served at /<name>/v1/...
upstreams:
  gemini:
    profile: gemini # Its base URL and quirks. `toolstitch profiles` lists them all.
    api_key: ${GEMINI_API_KEY:-} # Blank or absent: the client's own key is passed on.
    models: ["gemini-*"]

  azure:
    base_url: https://${AZURE_RESOURCE:-my-resource}.openai.azure.com/openai/deployments/gpt-4o
    api_key: ${AZURE_OPENAI_API_KEY:-}
    api_key_header: api-key # This host picks the azure profile, which would set it too.
    query: {api-version: 2024-10-21}
    headers: {x-ms-useragent: my-agent}
    models: [gpt-4o]

  # The first upstream with no list of models takes the rest.
  local:
    base_url: ${LOCAL_BASE_URL:-http://localhost:8000/v1}
    timeouts: {connect: 10, headers: 600, idle: 300} # Seconds. There is no total limit.
    quirks:
      release: live # Arguments stream as they arrive. `hold` waits until the turn has ended well.
      broken_calls: error # `pass` delivers a broken or cut call as it came.
    model_quirks: # Over the profile and the quirks above.
      "qwen*": {text_calls: true}

# Turn memory and bridged responses. Several workers or replicas need a Redis URL here.
store: ${STORE:-memory}

limits:
  max_request_bytes: 64MiB
