# Settings for everyone on this project. Commit this file.
# `skillgate settings show --explain` tells where each value in force comes from.

# Dotted keys that no developer's own files can change, such as skillgate.spawn.budget.
locked_keys: []

skillgate:
  skills:
    # Folders to search for skills, besides .claude/skills and the other usual ones.
    paths: []
    # Globs of the skills to hide, by id or slug.
    exclude: []
  spawn:
    # What spawned agents may cost, in US dollars: each one, and in any five minutes.
    budget:
      per_spawn_usd: 0.50
      per_plan_usd: 2.00
      per_project_usd: 10.00

personas:
  # The ids of the personas that list_agents returns as the cast.
  default: []

modules:
  # If true, each folder directly under a root path is a module and may bring its own skills.
  enabled: false
  root_paths: []
