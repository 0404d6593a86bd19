version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell # with no locale, so both UK and US spellings pass
    - nolintlint
    - revive
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
  exclusions:
    rules:
      # The linter cannot tell a reader from a writer. Code that writes a file checks Close itself.
      - linters: [errcheck]
        text: "Error return value of `.*\\.Close` is not checked"
      # These names are exported only for the tests beside them.
      - linters: [revive]
        path: ^e2e/harness/
        text: "should have comment"

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
