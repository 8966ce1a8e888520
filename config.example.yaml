# yaml-language-server: $schema=config.schema.json
# Run with: toolstitch serve --config config.example.yaml
# docs/configuration.md lists every key. ${VAR} and ${VAR:-default} come from the environment.

server:
  host: 127.0.0.1
  port: 8787
  # Keys that clients must present. Off loopback, a stored api_key needs them.
  # client_keys: {ana: "${ANA_KEY}", ci: "${CI_KEY}"} # Or a plain list. The log shows the name.
  # Beside them, an upstream gets a client's own provider key only with `pass_client_key: true`.
  # page: true # With client_keys, a browser on this machine gets the page at / only if this says so.

# /v1/... is routed by the request's model. Each upstream is also served at /<name>/v1/...
upstreams:
  gemini:
    profile: gemini # Its base URL and quirks. `toolstitch profiles` lists them all.
    api_key: ${GEMINI_API_KEY:-} # Blank or absent: the client's own key is passed on.
    models: ["gemini-*"]

  azure:
    # Not /openai/deployments/<name>, which has no Responses route. Clients give the deployment's name as the model.
    base_url: https://${AZURE_RESOURCE:-my-resource}.openai.azure.com/openai/v1
    api_key: ${AZURE_OPENAI_API_KEY:-}
    api_key_header: api-key # This host picks the azure profile, which would set it too.
    # query: {api-version: preview}
    headers: {x-ms-useragent: my-agent}
    models: [gpt-4o]

  # The first upstream with no list of models takes the rest.
  local:
    # The URL is enough: llama.cpp, Ollama, vLLM and the like are recognised. The rest only shows the form.
    base_url: ${LOCAL_BASE_URL:-http://localhost:8000/v1}
    timeouts: {connect: 10, headers: 600, idle: 300} # Seconds. There is no total limit.
    quirks:
      retries: 2 # How often a turn that would fail is asked again. Each attempt is billed.
      release: auto # Calls wait, unless the first is slow. `live` streams them at once, and `hold` never.
      broken_calls: error # `pass` delivers a broken or cut call as it came.
    model_quirks: # Over the profile and the quirks above.
      "qwen*": {think_tags: true}

# Turn memory and bridged responses. Several workers or replicas need a Redis URL here.
store: ${STORE:-memory}

limits:
  max_request_bytes: 64MiB
