// Each test parses one report format with a third-party reader, and checks the parsed result.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

import { analyzeEvents } from '@paulirish/trace_engine/analyze-trace.mjs';
import Ajv from 'ajv';
import cobertura from 'cobertura-parse';
import { chromium } from 'playwright-core';

const SPEEDSCOPE = 'node_modules/speedscope/dist/release';
const LEAF_CALLS = 152;

const runCommand = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' });
const readJson = (file) => JSON.parse(fs.readFileSync(file, 'utf8'));

// Writes a report and returns its path. Only the sampler needs the busy loop that 'spin' enables.
function writeReport(tool, extension) {
  const file = tool + extension;
  fs.rmSync(file, { force: true });
  runCommand('sonde', 'run', `--${tool}=${file}`, 'program.lua', ...(tool === 'profile' ? ['spin'] : []));
  return file;
}

describe('go tool pprof', () => {
  // Returns the exclusive (`own`) and inclusive (`total`) values of `name` in pprof's -top output.
  function getRow(file, column, name, ...options) {
    const top = runCommand('go', 'tool', 'pprof', '-top', `-sample_index=${column}`, ...options, file);
    const row = top.split('\n').find((line) => line.includes(`  ${name}`));
    assert.ok(row, `no ${name} in ${top}`);
    const [own, , , total] = row.trim().split(/\s+/).map(parseFloat);
    return { own, total };
  }

  test('counts calls', () => {
    assert.equal(getRow(writeReport('trace', '.pb.gz'), 'calls', 'leaf').own, LEAF_CALLS);
  });

  test('counts objects by line', () => {
    const file = writeReport('allocations', '.pb.gz');
    assert.equal(getRow(file, 'objects', 'leaf program.lua:2:7 program.lua:3', '-lines').total, LEAF_CALLS);
  });

  test('selects heap columns with its standard options', () => {
    const file = writeReport('allocations', '.pb.gz');
    const getRows = (option) => runCommand('go', 'tool', 'pprof', '-top', option, file).split('\n').slice(2);
    const columns = { alloc_space: 'bytes', inuse_space: 'live_bytes', inuse_objects: 'live_objects' };
    for (const [option, column] of Object.entries(columns)) {
      assert.deepEqual(getRows(`-${option}`), getRows(`-sample_index=${column}`));
    }
  });

  test('shows sampled time', () => {
    assert.ok(getRow(writeReport('profile', '.pb.gz'), 'time', 'spin', '-unit=ms').total > 10);
  });
});

describe('speedscope', () => {
  let browser;
  before(async () => {
    const executablePath = runCommand('sh', '-c', 'command -v chromium').trim();
    browser = await chromium.launch({ executablePath, args: ['--host-resolver-rules=MAP * ~NOTFOUND'] });
  });
  after(() => browser.close());

  // Returns the text of the function table. The app detects invalid nesting; the schema does not.
  async function openReport(file) {
    const page = await browser.newPage();
    const loadError = page.waitForEvent('console', {
      predicate: (line) => line.text().includes('Failed to load format'),
      timeout: 0,
    });
    await page.goto(pathToFileURL(`${SPEEDSCOPE}/index.html`).href);
    await page.setInputFiles('input[type=file]', file);
    const rendered = page.getByText('Sandwich').click();
    await Promise.race([rendered, loadError.then((line) => assert.fail(line.text()))]);
    await page.getByText('Symbol Name').waitFor();
    await page.locator('td', { hasText: '(main)' }).first().waitFor();
    return page.innerText('body');
  }

  for (const [tool, name] of [['profile', 'spin'], ['allocations', 'leaf']]) {
    test(`opens its own format from --${tool}, which matches its schema`, async () => {
      const file = writeReport(tool, '.speedscope.json');
      const ajv = new Ajv({ strict: false });
      const isValid = ajv.validate(readJson(`${SPEEDSCOPE}/file-format-schema.json`), readJson(file));
      assert.ok(isValid, ajv.errorsText());
      assert.match(await openReport(file), new RegExp(name));
    });
  }

  for (const extension of ['.folded', '.pb.gz', '.json']) {
    test(`opens ${extension} from --trace`, async () => {
      assert.match(await openReport(writeReport('trace', extension)), /leaf/);
    });
  }

  test('rejects a report whose stacks reference a missing frame', async () => {
    const broken = readJson(writeReport('allocations', '.speedscope.json'));
    broken.shared.frames = [];
    fs.writeFileSync('broken.speedscope.json', JSON.stringify(broken));
    await assert.rejects(openReport('broken.speedscope.json'), /Failed to load format/);
  });
});

test("Chrome's DevTools build the calls of each track from a timeline", async () => {
  const { parsedTrace } = await analyzeEvents(readJson(writeReport('trace', '.json')).traceEvents);
  const stacks = {};
  function countStacks(parentStack, node) {
    const stack = `${parentStack};${node.entry.name}`;
    stacks[stack] = (stacks[stack] ?? 0) + 1;
    node.children.forEach((child) => countStacks(stack, child));
  }
  for (const process of parsedTrace.data.Renderer.processes.values()) {
    for (const thread of process.threads.values()) {
      thread.tree?.roots.forEach((root) => countStacks(thread.name, root));
    }
  }
  assert.equal(stacks['thread 1;(main);branch'], 100);
  assert.equal(stacks['thread 1;(main);branch;leaf'], 100);
  assert.equal(stacks['thread 1;(main);leaf'], 50); // tail calls
  assert.equal(stacks['thread 1;(main);pcall;error'], 1);
  assert.equal(stacks['coroutine 2;(anonymous);leaf'], 2);
});

test('cobertura-parse finds the counts of lines and functions', async () => {
  const [file] = await promisify(cobertura.parseFile)(writeReport('coverage', '.xml'));
  const getHitCount = (line) => file.lines.details.find((entry) => entry.line === line).hit;
  assert.equal(file.file, 'program.lua');
  assert.deepEqual([3, 9, 11, 30].map(getHitCount), [LEAF_CALLS, 50, 50, 0]);
  assert.equal(file.functions.details.find((entry) => entry.name.startsWith('leaf')).hit, LEAF_CALLS);
});
