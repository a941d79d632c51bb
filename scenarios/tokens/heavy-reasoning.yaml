version: 1
id: tokens/heavy-reasoning
title: each step reports 60,000 tokens of hidden reasoning
why: The text is short, so a budget that measures only text sees nothing.
fix: count the usage that the provider reports, output included
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {usage: {input: 1000, output: 60000}}
