# Reviews the policies in policies/, and each liteshield.yaml or NAME.liteshield.yaml, on each pull request. One that
# permits more than before fails, until it is labelled widens-policy. Save this as .github/workflows/policies.yml, and
# set the repository variable LITESHIELD_SOURCE to the URL of the wheel that `make dist` builds, which needs no compiler.
name: Policies
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The merge commit, and the base branch as its first parent.
          persist-credentials: false

      - name: Install LiteShield
        env:
          SOURCE: ${{ vars.LITESHIELD_SOURCE }}
        run: pipx install "$SOURCE"

      # Findings become annotations. For code scanning, upload the output of --format sarif.
      - name: Lint
        run: liteshield lint . --strict --format github

      # With --old-root, a relative source such as ./site is the same place in both versions.
      - name: Fail a widening that lacks the label widens-policy
        if: ${{ !contains(github.event.pull_request.labels.*.name, 'widens-policy') }}
        run: |
          before="$RUNNER_TEMP/before"
          git worktree add --quiet --detach "$before" HEAD^1
          status=0
          shopt -s globstar nullglob
          for new in {policies/**/*,**/{,*.}liteshield}.{yaml,yml,json}; do
            [[ $new == *.schema.json ]] && continue
            old="$before/$new"
            echo "$new:"
            if [ ! -f "$old" ] && grep -Eq '(^|[{,[:space:]])"?workloads"? *:' "$new"; then
              echo "+ widens  it is a new composition"
              status=1
              continue
            fi
            [ -f "$old" ] || old=base
            liteshield profile diff "$old" "$new" --old-root "$before" --fail-on widen || status=1
          done
          [ "$status" = 0 ] || echo "::error::To approve what is listed above, add the label widens-policy."
          exit "$status"
