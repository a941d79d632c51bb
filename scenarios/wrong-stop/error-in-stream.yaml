version: 1
id: wrong-stop/error-in-stream
title: every stream breaks off with an error event
why: The status was already 200. Some SDKs pass the error on as an ordinary event.
fix: handle error events, and charge each new attempt to the budget
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: error}
