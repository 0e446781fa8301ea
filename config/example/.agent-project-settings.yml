# The team file of a small web shop. `skillgate init` writes one like it for your project.

mcp_client_registry:
  "00000000000000de":
    name: demo
    description: Reads the catalog and the audit log
    handlers: [list_skills, get_skill, list_agents, list_pitfalls, get_audit_log, server.capabilities]

mcp_rate_limits:
  "00000000000000de":
    readonly: {rpm: 600, burst: 200}

project:
  name: example-shop
