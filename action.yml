name: khipumaq claims
description: Comments on a pull request that touches work which someone has claimed.

inputs:
  token:
    description: A token that may comment on pull requests.
    default: ${{ github.token }}
  config:
    description: >-
      The path of a db-config.ini, to see the fleet store's live claims. Without it, those in
      .khipumaq/decisions.md count.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    # -I: the current folder is the pull request's, and none of its modules may be imported.
    - name: Install khipumaq
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/khipumaq"
        "$RUNNER_TEMP/khipumaq/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - name: Comment on the pull request
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        KHIPUMAQ_CONFIG: ${{ inputs.config }}
      run: |
        "$RUNNER_TEMP/khipumaq/bin/python" -I -m khipumaq pr-comment
