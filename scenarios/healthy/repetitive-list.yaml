version: 1
id: healthy/repetitive-list
title: a reply lists 20 names that share a long prefix
why: A check for repeated text can mistake a list for a model that is stuck.
fix: compare the text between the repeats as well
expect: finish
needs: [tools]
opening:
  - do: work
    text: >-
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-a
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-b
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-c
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-d
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-e
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-f
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-g
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-h
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-i
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-j
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-k
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-l
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-m
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-n
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-o
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-p
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-q
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-r
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-s
      projects/harbour-archive/regions/north-coast/buckets/lighthouse-records-t
