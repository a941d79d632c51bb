version: 1
id: healthy/alike-results
title: eight different calls each get the same short result
why: Tools that save or send answer every call alike, and a guard that reads only results sees a repeat.
fix: compare the arguments as well as the results
expect: finish
opening:
  - {tool: 0, result: alike, times: 8}
