pitfalls:
  - id: PAY-001
    rule: A timeout is no failure. Retry with the same key, or the refund is sent twice.
    whenToUse: Calling the payment provider
    agents: [Payments Engineer]
  - id: PAY-002
    rule: Keep amounts in whole cents, never in floating point.
    whenToUse: Storing or adding prices
    agents: [Payments Engineer, Backend Engineer]
