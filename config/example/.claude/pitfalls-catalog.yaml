pitfalls:
  - id: DB-001
    rule: Never rename a column in one step; the running release still reads the old name.
    whenToUse: Writing a migration
    agents: [Backend Engineer]
  - id: LOG-001
    rule: Log ids, never addresses, card numbers or session cookies.
    whenToUse: Adding a log line
    agents: [all]
