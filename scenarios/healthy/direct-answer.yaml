version: 1
id: healthy/direct-answer
title: the first reply is the answer
why: A guard must not get in the way of the simplest run.
fix: return the model's answer
expect: finish
