# Worked one-step uses of math.run. An agent that preloads skills replays the first three and the closest.

- task: |
    What is the Bell number B(6)?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.bell, payload: {n: 6}}
      result: '{"operation_id":"combinatorics.compute.bell","runtime_ms":0,"output":{"value":"203"}}'
    - tool: shell
      arguments: {command: echo 203 > /app/answer.txt}
      result: (no output)

- task: |
    How many arrangements of 3 out of 6 things are there?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.permutations, payload: {n: 6, k: 3}}
      result: '{"operation_id":"combinatorics.compute.permutations","runtime_ms":1,"output":{"value":"120"}}'
    - tool: shell
      arguments: {command: echo 120 > /app/answer.txt}
      result: (no output)

- task: |
    What is the primorial of 4?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.primorial, payload: {n: 4}}
      result: '{"operation_id":"integer.compute.primorial","runtime_ms":2,"output":{"value":"210"}}'
    - tool: shell
      arguments: {command: echo 210 > /app/answer.txt}
      result: (no output)

- task: |
    What is the greatest common divisor of 1071 and 462?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.gcd, payload: {left: 1071, right: 462}}
      result: '{"operation_id":"integer.compute.gcd","runtime_ms":0,"output":{"value":"21"}}'
    - tool: shell
      arguments: {command: echo 21 > /app/answer.txt}
      result: (no output)

- task: |
    What is Euler's totient of 36?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.euler_totient, payload: {n: 36}}
      result: '{"operation_id":"integer.compute.euler_totient","runtime_ms":1,"output":{"value":"12"}}'
    - tool: shell
      arguments: {command: echo 12 > /app/answer.txt}
      result: (no output)

- task: |
    What is the sum of the divisors of 28?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.divisor_sum, payload: {n: 28}}
      result: '{"operation_id":"integer.compute.divisor_sum","runtime_ms":2,"output":{"value":"56"}}'
    - tool: shell
      arguments: {command: echo 56 > /app/answer.txt}
      result: (no output)

- task: |
    How many divisors does 60 have?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.divisor_count, payload: {n: 60}}
      result: '{"operation_id":"integer.compute.divisor_count","runtime_ms":0,"output":{"value":"12"}}'
    - tool: shell
      arguments: {command: echo 12 > /app/answer.txt}
      result: (no output)

- task: |
    How many primes are there up to 100?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.prime_count, payload: {n: 100}}
      result: '{"operation_id":"integer.compute.prime_count","runtime_ms":1,"output":{"value":"25"}}'
    - tool: shell
      arguments: {command: echo 25 > /app/answer.txt}
      result: (no output)

- task: |
    What is the next prime after 90?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.next_prime, payload: {n: 90}}
      result: '{"operation_id":"integer.compute.next_prime","runtime_ms":2,"output":{"value":"97"}}'
    - tool: shell
      arguments: {command: echo 97 > /app/answer.txt}
      result: (no output)

- task: |
    What is the inverse of 7 modulo 30?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: modular.compute.inverse, payload: {value: '7', modulus: 30}}
      result: '{"operation_id":"modular.compute.inverse","runtime_ms":0,"output":{"value":"13"}}'
    - tool: shell
      arguments: {command: echo 13 > /app/answer.txt}
      result: (no output)

- task: |
    What is the multiplicative order of 3 modulo 50?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: modular.compute.multiplicative_order, payload: {value: '3', modulus: 50}}
      result: '{"operation_id":"modular.compute.multiplicative_order","runtime_ms":1,"output":{"value":"20"}}'
    - tool: shell
      arguments: {command: echo 20 > /app/answer.txt}
      result: (no output)

- task: |
    In how many ways can you choose 3 items from 12?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.binomial, payload: {n: 12, k: 3}}
      result: '{"operation_id":"combinatorics.compute.binomial","runtime_ms":2,"output":{"value":"220"}}'
    - tool: shell
      arguments: {command: echo 220 > /app/answer.txt}
      result: (no output)

- task: |
    How many partitions does the integer 8 have?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.partition_number, payload: {n: 8}}
      result: '{"operation_id":"combinatorics.compute.partition_number","runtime_ms":0,"output":{"value":"22"}}'
    - tool: shell
      arguments: {command: echo 22 > /app/answer.txt}
      result: (no output)

- task: |
    How many derangements of 5 items are there?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.derangements, payload: {n: 5}}
      result: '{"operation_id":"combinatorics.compute.derangements","runtime_ms":1,"output":{"value":"44"}}'
    - tool: shell
      arguments: {command: echo 44 > /app/answer.txt}
      result: (no output)

- task: |
    What is the Catalan number C(6)?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.catalan, payload: {n: 6}}
      result: '{"operation_id":"combinatorics.compute.catalan","runtime_ms":2,"output":{"value":"132"}}'
    - tool: shell
      arguments: {command: echo 132 > /app/answer.txt}
      result: (no output)
