name: book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # torch's CUDA wheels would be on the runner's small disk twice
          REPBOOK_BROWSER: google-chrome

  # This needs Settings > Pages > Source set to "GitHub Actions".
  deploy:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make read
        env:
          REPBOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: out/published/html
      - id: pages
        uses: actions/deploy-pages@v5

  # Colab opens a notebook only from a repository. Each push replaces this branch with the site's copies of the chapters.
  colab:
    needs: deploy
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: github-pages
          path: ${{ runner.temp }}
      - run: |
          git switch --orphan colab-notebooks
          tar --extract --file "$RUNNER_TEMP/artifact.tar" --strip-components 2 ./colab
          git add -- *.ipynb
          git -c user.name=github-actions -c user.email=github-actions@github.com commit --message "Generate the notebooks for Colab from $GITHUB_SHA"
          git push --force origin colab-notebooks
