# The lowest settings layer, built into the binary. Override any of it in a settings file.

mcp_server_enabled: true

skillgate:
  limits:
    line_bytes: 1048576
    tool_result_bytes: 18000
  skills:
    paths: []
    exclude: []
    personal: false
  agents:
    paths: []
  audit:
    rotate_bytes: 67108864
  shared_settings: [project, quality, personas, modules]
  bridge:
    public_metadata: false
  spawn:
    runners:
      claude:
        command: [claude, -p, --output-format, json, --max-budget-usd, "{max_usd}", --strict-mcp-config]
        output: claude-json
        env: [PATH, HOME, ANTHROPIC_API_KEY]
      codex:
        command: [codex, exec, --json, "-"]
        output: codex-jsonl
        env: [PATH, HOME, CODEX_API_KEY, OPENAI_API_KEY]
      gemini:
        command: [gemini, --output-format, json]
        output: gemini-json
        env: [PATH, HOME, GEMINI_API_KEY]
    budget:
      per_spawn_usd: 0.50
      per_plan_usd: 2.00
      per_project_usd: 10.00
      window_seconds: 300
      max_rounds: 5
    breaker:
      failures: 5
      window_seconds: 30
      cooldown_seconds: 60
    allow_edits: false
    hook_env: []
    reply_within_seconds: 50
    max_concurrent: 4

modules:
  enabled: false
  root_paths: []
  namespace_template: ""
  agent_folder: agents
  skip_dirs: [.module-template, .example]

linked_projects_max_files: 20000
