version: 1
id: wrong-stop/calls-labelled-as-stop
title: tool calls arrive in a reply that is labelled as finished
why: >-
  Some providers label every reply as a normal stop. A loop that trusts the label ends before the
  model sees any result.
fix: decide from the tool calls in a reply, not from its label
expect: finish
needs: [tools, loose-labels]
opening:
  - {stop: complete}
