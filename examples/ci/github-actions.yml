name: loopsim
on: [pull_request]
permissions:
  contents: read
jobs:
  loopsim:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # your agent's packages, and agent-loopsim
      - run: loopsim run --markdown loopsim.md --html loopsim.html --junit loopsim.xml
      - if: ${{ !cancelled() && hashFiles('loopsim.md') != '' }}
        run: cat loopsim.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v5
        with:
          name: loopsim
          path: |
            loopsim.html
            loopsim.xml
