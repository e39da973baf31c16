#!/usr/bin/env bash
# Usage: run.sh BUILD_DIRECTORY
# Tests the debug adapter with third-party clients. The npm package and Emacs state are stored
# under BUILD_DIRECTORY.
set -euo pipefail
script_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(cd "$1" && pwd)
scratch=$build/editors
mkdir -p "$scratch"
export PATH=$build:$PATH

npm install --prefix "$scratch" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
  @vscode/debugadapter-testsupport@1.68.0
NODE_PATH=$scratch/node_modules timeout 300 node "$script_directory/vscode.js"

rm -rf "${scratch:?}/home" # dap-mode persists breakpoints in HOME
mkdir "$scratch/home"
HOME=$scratch/home timeout 300 emacs --batch -l "$script_directory/emacs.el"
