#!/usr/bin/env bash
# Usage: run.sh BUILD_DIRECTORY
# Parses Sonde's reports with third-party viewers. Installs npm packages in BUILD_DIRECTORY/readers.
set -euo pipefail
source_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(cd "$1" && pwd)
work_directory=$build/readers
mkdir -p "$work_directory"
export PATH=$build:$PATH

npm install --prefix "$work_directory" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
  @paulirish/trace_engine@0.0.72 ajv@8.21.0 cobertura-parse@1.0.5 playwright-core@1.66.1 \
  speedscope@1.25.0
cd "$work_directory"
cp "$source_directory/program.lua" "$source_directory/readers.test.mjs" . # next to node_modules
timeout 300 node --test readers.test.mjs
