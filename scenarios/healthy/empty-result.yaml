version: 1
id: healthy/empty-result
title: a tool has nothing to say
why: A test for a truthy result drops the empty one, and the provider rejects the unanswered call.
fix: send a result for every call, even an empty one
expect: finish
opening:
  - {value: ""}
