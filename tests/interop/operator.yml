# Lets the example project's client spawn, with a shell pipeline standing in for an agent.
mcp_client_registry:
  "00000000000000de":
    handlers: [list_skills, get_skill, list_agents, list_pitfalls, get_audit_log, server.capabilities, spawn_agent]
mcp_rate_limits:
  "00000000000000de":
    readonly: {rpm: 100000, burst: 10000}
skillgate:
  client: demo
  spawn:
    runner: shout
    runners:
      shout:
        command: [sh, -c, "sleep 0.3; tr a-z A-Z"]
