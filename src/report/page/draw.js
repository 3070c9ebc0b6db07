// Draws the report that is embedded in the page. Text from the job only ever becomes text nodes, never markup.
'use strict';

const report = JSON.parse(document.getElementById('report').textContent);
const main = document.querySelector('main');

// Elements

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(child => child !== null));
  return element;
}

function createHtml(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function createNote(text) {
  return createHtml('p', {class: 'note'}, text);
}

function createMeter(fraction) {
  const style = `width: ${100 * Math.min(fraction || 0, 1)}%`;
  return createHtml('div', {class: 'meter'}, createHtml('div', {style}));
}

function createLegend(entries) {
  const items = entries.map(([label, color]) =>
    createHtml('span', {}, createHtml('span', {class: 'swatch', style: `background: var(--${color})`}), label));
  return createHtml('div', {class: 'legend'}, ...items);
}

// A column is [heading, class, function from row to content]. Rows beyond `pageSize` appear on request.
function createTable(rows, columns, pageSize = 12) {
  const headings = columns.map(([heading, type]) => createHtml('th', {class: type}, heading));
  const body = createHtml('tbody');
  const button = createHtml('button');
  const showRows = count => {
    for (const row of rows.slice(body.rows.length, body.rows.length + count)) {
      const cells = columns.map(([, type, getContent]) => createHtml('td', {class: type}, getContent(row)));
      body.append(createHtml('tr', {}, ...cells));
    }
    button.textContent = `Show more (${formatCount(rows.length - body.rows.length)} left)`;
    button.hidden = body.rows.length === rows.length;
  };

  button.addEventListener('click', () => showRows(100));
  showRows(pageSize);
  const table = createHtml('table', {}, createHtml('thead', {}, createHtml('tr', {}, ...headings)), body);
  return createHtml('div', {class: 'scroll'}, table, button);
}

function addSection(id, heading, ...children) {
  main.append(createHtml('section', {id}, createHtml('h2', {}, heading), ...children));
}

// Numbers

function formatScaled(value, base, units) {
  let index = 0;
  while (index < units.length - 1 && value >= base ** (index + 1)) index++;
  const scaled = value / base ** index;
  return `${scaled >= 100 ? Math.round(scaled) : Number(scaled.toPrecision(3))} ${units[index]}`;
}

const formatBytes = bytes => formatScaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB']);
const formatSeconds = seconds => seconds ? formatScaled(seconds * 1e6, 1000, ['µs', 'ms', 's']) : '0 s';
const formatRate = bytesPerSecond => formatScaled(bytesPerSecond * 8e-3, 1000, ['kbit/s', 'Mbit/s', 'Gbit/s']);
const formatCount = count => Math.ceil(count).toLocaleString('en-US');
const formatPercent = fraction => `${Math.round(100 * fraction) || 0}%`;
const formatSizeClass = row => row.max_bytes ? `≤ ${formatBytes(row.max_bytes)}` : `> ${formatBytes(row.min_bytes - 1)}`;
const getBaseName = path => path.slice(path.lastIndexOf('/') + 1);
const getSum = values => values.reduce((sum, value) => sum + value, 0);
const getMax = values => values.reduce((max, value) => Math.max(max, value), 0);

function formatRankRange(first, count) {
  const last = Math.min(first + count, report.ranks) - 1;
  return last > first ? `ranks ${first}–${last}` : `rank ${first}`;
}

// Returns round rank numbers for an axis, at most `maxCount` of them.
function getRankTicks(maxCount) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(report.ranks / maxCount, 1)));
  const step = magnitude * [1, 2, 5, 10].find(factor => factor * magnitude * maxCount >= report.ranks);
  return Array.from({length: Math.ceil(report.ranks / step)}, (_, index) => index * step);
}

// The columns for a row's time, and for its share of the run.
const TIME_COLUMNS = [
  ['Time', 'number', row => formatSeconds(row.seconds)],
  ['Share of the run', '', row => createMeter(row.seconds / report.job_seconds)],
];

// Sections

function createTimeSplit() {
  const waiting = report.waiting_seconds;
  const parts = [
    ['Outside MPI', 'outside', Math.max(report.job_seconds - report.mpi_seconds, 0)],
    ['Transfer', 'mpi', waiting.transfer],
    ['Latency', 'latency', waiting.latency],
    ['Late partner', 'late', waiting.late_partner],
    ['File I/O', 'files', report.mpi_seconds - report.communication_seconds],
  ].filter(([, , seconds]) => seconds > 0);

  const total = getSum(parts.map(([, , seconds]) => seconds));
  const bars = parts.map(([, color, seconds]) =>
    createHtml('div', {style: `width: ${100 * seconds / total}%; background: var(--${color})`}));
  const labels = parts.map(([label, color, seconds]) => [`${label}: ${formatSeconds(seconds)}`, color]);
  return createHtml('div', {}, createHtml('div', {class: 'stack'}, ...bars), createLegend(labels));
}

function drawAdvice() {
  const title = `${formatCount(report.ranks)} ranks, ${formatSeconds(report.job_seconds)}`;
  document.title = `tutti report: ${title}`;
  main.append(createHtml('section', {id: 'advice'},
    createHtml('h1', {}, `tutti report: ${title}${report.partial ? ' (unfinished job)' : ''}`),
    report.command ? createHtml('p', {class: 'note'}, createHtml('code', {}, report.command)) : null,
    report.next ? createHtml('p', {class: 'next'}, createHtml('strong', {}, 'Next: '), report.next) : null,
    createHtml('ul', {}, ...(report.findings ?? []).map(finding => createHtml('li', {}, finding))),
    report.waiting_seconds ? createTimeSplit() : null));
}

const getOutsideSeconds = rank => Math.max(rank.run_seconds - rank.mpi_seconds, 0);

// One bar stands for `groupSize` ranks. Its tip reaches the busiest of them, so that a single late rank stays visible.
function createRankChart(ranks, groupSize) {
  const [left, top, width, height] = [56, 10, 930, 190];
  const maxSeconds = getMax(ranks.map(rank => rank.run_seconds)) || 1;
  const chart = createSvg('svg', {viewBox: '0 0 1000 224', role: 'img', 'aria-label': 'Time by rank'});
  const getX = rank => left + width * rank / ranks.length;
  const getY = seconds => top + height * (1 - seconds / maxSeconds);

  for (let first = 0; first < ranks.length; first += groupSize) {
    const group = ranks.slice(first, first + groupSize).filter(rank => rank.run_seconds > 0);
    if (!group.length) continue;

    const runSeconds = getSum(group.map(rank => rank.run_seconds)) / group.length;
    const outsideSeconds = getSum(group.map(getOutsideSeconds)) / group.length;
    const slotWidth = getX(Math.min(first + groupSize, ranks.length)) - getX(first);
    const createBar = (seconds, color) => createSvg('rect', {
      x: getX(first), width: slotWidth * (groupSize > 1 ? 1 : 0.86), y: getY(seconds), height: getY(0) - getY(seconds),
      fill: `var(--${color})`, 'shape-rendering': 'crispEdges',
    });
    const tooltip = `${formatRankRange(first, groupSize)}, from ${group[0].host}: ` +
      `${formatSeconds(outsideSeconds)} outside MPI, ${formatSeconds(runSeconds - outsideSeconds)} in MPI`;
    chart.append(createSvg('g', {}, createSvg('title', {}, tooltip), createBar(runSeconds, 'mpi'),
      groupSize > 1 ? createBar(getMax(group.map(getOutsideSeconds)), 'late') : null,
      createBar(outsideSeconds, 'outside')));
  }

  for (const seconds of [0, maxSeconds / 2, maxSeconds])
    chart.append(createSvg('text', {x: left - 6, y: getY(seconds) + 4, 'text-anchor': 'end'}, formatSeconds(seconds)));
  for (const rank of getRankTicks(16))
    chart.append(createSvg('text', {x: getX(rank + 0.43), y: getY(0) + 17, 'text-anchor': 'middle'}, rank));
  return chart;
}

function drawRanks() {
  if (!report.by_rank?.length) return;

  const MAX_BARS = 250;
  const ranks = report.by_rank.map((rank, index) => ({...rank, index}));
  const groupSize = Math.ceil(ranks.length / MAX_BARS);
  const legend = [['Outside MPI', 'outside'], ['In MPI', 'mpi']];
  if (groupSize > 1) legend.push([`Outside MPI, for the busiest of a bar's ${groupSize} ranks`, 'late']);

  const busiestRanks = ranks.filter(rank => rank.run_seconds > 0)
    .sort((a, b) => getOutsideSeconds(b) - getOutsideSeconds(a));
  addSection('ranks', 'Time by rank', createLegend(legend), createRankChart(ranks, groupSize),
    createTable(busiestRanks, [
      ['Busiest ranks', 'number', rank => rank.index],
      ['Host', 'text', rank => rank.host],
      ['Outside MPI', 'number', rank => formatSeconds(getOutsideSeconds(rank))],
      ['In MPI', 'number', rank => formatSeconds(rank.mpi_seconds)],
    ], 3));
}

// Returns an image with one pixel for each value. The colours span three orders of magnitude below `maxValue`.
function createHeatImage(rows, maxValue) {
  const canvas = createHtml('canvas', {width: rows[0].length, height: rows.length});
  const context = canvas.getContext('2d');
  rows.forEach((row, y) => row.forEach((value, x) => {
    if (!(value > 0)) return;
    const level = Math.max(1 + Math.log10(value / maxValue) / 3, 0);
    context.fillStyle = `hsl(${55 - 70 * level} 85% ${80 - 48 * level}%)`;
    context.fillRect(x, y, 1, 1);
  }));
  return canvas.toDataURL();
}

function createHeatMap({bytes, ranks_per_group: groupSize}, maxBytes) {
  const [left, top, size] = [60, 40, 420];
  const area = {x: left, y: top, width: size, height: size};
  const image = createSvg('image', {...area, href: createHeatImage(bytes, maxBytes)});
  const scale = Array.from({length: 64}, (_, index) => maxBytes * 1000 ** (index / 63 - 1));
  const chart = createSvg('svg', {viewBox: '0 0 490 500', role: 'img', 'aria-label': 'Bytes from rank to rank'},
    createSvg('rect', {...area, fill: 'var(--panel)'}), image,
    createSvg('text', {x: left + size / 2, y: 12, 'text-anchor': 'middle'}, 'Receiver'),
    createSvg('text', {transform: `translate(12 ${top + size / 2}) rotate(-90)`, 'text-anchor': 'middle'}, 'Sender'),
    createSvg('image', {x: left, y: 468, width: size, height: 10, preserveAspectRatio: 'none',
      href: createHeatImage([scale], maxBytes)}),
    createSvg('text', {x: left, y: 493}, `≤ ${formatBytes(maxBytes / 1000)}`),
    createSvg('text', {x: left + size, y: 493, 'text-anchor': 'end'}, formatBytes(maxBytes)));
  for (const rank of getRankTicks(12)) {
    const offset = size * (rank + 0.5) / (groupSize * bytes.length);
    chart.append(createSvg('text', {x: left + offset, y: top - 7, 'text-anchor': 'middle'}, rank),
      createSvg('text', {x: left - 6, y: top + offset + 4, 'text-anchor': 'end'}, rank));
  }

  const readout = createNote(`Point at a cell to read it.${groupSize > 1 ? ` A row or column is ${groupSize} ranks.` : ''}`);
  image.addEventListener('pointermove', event => {
    const bounds = image.getBoundingClientRect();
    const getIndex = offset => Math.max(0, Math.min(Math.floor(offset * bytes.length / bounds.width), bytes.length - 1));
    const [row, column] = [getIndex(event.clientY - bounds.top), getIndex(event.clientX - bounds.left)];
    readout.textContent = `${formatBytes(bytes[row][column])} from ${formatRankRange(row * groupSize, groupSize)} ` +
      `to ${formatRankRange(column * groupSize, groupSize)}`;
  });
  return createHtml('div', {}, chart, readout);
}

function drawTraffic() {
  const maxBytes = getMax(report.traffic?.bytes.map(getMax) ?? []);
  if (!maxBytes) return;

  const countColumns = [
    ['Messages', 'number', row => formatCount(row.messages)],
    ['Bytes', 'number', row => formatBytes(row.bytes)],
  ];
  const pairs = createTable(report.pairs,
    [['Heaviest pairs', 'text', pair => `${pair.from} → ${pair.to}`], ...countColumns], 8);
  const sizes = createTable(report.messages, [['Point-to-point size', 'text', formatSizeClass], ...countColumns]);
  addSection('traffic', 'Traffic from rank to rank',
    createNote('Point-to-point messages, all-to-alls and neighbourhood collectives.'),
    createHtml('div', {class: 'columns'}, createHeatMap(report.traffic, maxBytes),
      createHtml('div', {}, pairs, report.messages.length ? sizes : null)));
}

function drawNetwork() {
  if (!report.links) return;

  const getLoad = (link, bytes) => bytes / link.bytes_per_second / report.job_seconds;
  const getPeakLoad = link => getLoad(link, Math.max(link.bytes_in, link.bytes_out));
  const getDirectionColumns = (heading, key) => [
    [heading, 'number', link => `${formatBytes(link[key])}, ${formatPercent(getLoad(link, link[key]))}`],
    ['', '', link => createMeter(getLoad(link, link[key]))],
  ];
  const links = report.links.filter(link => link.parent >= 0 && link.bytes_per_second)
    .sort((a, b) => getPeakLoad(b) - getPeakLoad(a));
  addSection('network', 'Network',
    createNote('The links, busiest first, with the share of the run for which that traffic fills them.'),
    createTable(links, [
      ['Link of', 'text', link => `${link.host ? 'host' : 'switch'} ${link.name}`],
      ['To', 'text', link => report.links[link.parent].name || 'top'],
      ['Rate', 'number', link => formatRate(link.bytes_per_second)],
      ...getDirectionColumns('Out', 'bytes_out'),
      ...getDirectionColumns('In', 'bytes_in'),
    ]));
}

function drawCallSites() {
  if (!report.call_sites?.length) return;

  const createLocation = site => site.line ?
    createHtml('code', {title: site.file}, `${getBaseName(site.file)}:${site.line}`) :
    createHtml('code', {title: site.object}, `${getBaseName(site.object)}+0x${site.offset.toString(16)}`);
  // Without line numbers, the function is only the nearest symbol before the call.
  const formatFunction = site => site.function && !site.line ? `near ${site.function}` : site.function || '?';
  addSection('sites', 'Call sites',
    createNote('Times are means over all ranks. Compile with -g to see files and lines.'),
    createTable(report.call_sites, [
      ['Call', 'name', site => site.call],
      ['Function', 'text', site => createHtml('code', {}, formatFunction(site))],
      ['Location', 'name', createLocation],
      ['Calls', 'number', site => formatCount(site.calls)],
      ...TIME_COLUMNS,
      ['Longest', 'number', site => `${formatSeconds(site.max_seconds)} on rank ${site.max_rank}`],
    ]));
}

function drawRegions() {
  if (!report.regions?.length) return;

  addSection('regions', 'Regions', createTable(report.regions, [
    ['Region', 'text', region => region.name],
    ['Entries', 'number', region => formatCount(region.entries)],
    ...TIME_COLUMNS,
    ['In MPI', 'number', region => formatSeconds(region.mpi_seconds)],
  ]));
}

function formatAlgorithm(row) {
  const isOneOfSeveral = row.served_calls < row.calls;
  return row.served_by + (isOneOfSeveral ? ` (${formatPercent(Math.min(row.served_calls / row.calls, 0.99))})` : '');
}

function formatBoundRatio(row) {
  if (!row.over_floor) return '–';
  return row.over_floor > 10 ? '> 10' : row.over_floor.toFixed(2);
}

function drawCalls() {
  const kinds = (report.calls ?? []).filter(row => row.calls).sort((a, b) => b.seconds - a.seconds);
  const collectives = report.collective_sizes ?? report.collectives;
  const callsColumn = ['Calls', 'number', row => formatCount(row.calls)];
  if (kinds.length)
    addSection('calls', 'Time by kind of call',
      createTable(kinds, [['Kind', 'text', row => row.kind], callsColumn, ...TIME_COLUMNS]));
  if (collectives.length)
    addSection('collectives', 'Collectives', createTable(collectives, [
      ['Collective', 'text', row => row.collective],
      ['Size', 'number', formatSizeClass],
      callsColumn,
      ['Bytes', 'number', row => formatBytes(row.bytes)],
      ...TIME_COLUMNS,
      ['Over the floor', 'number', formatBoundRatio],
      ['Served by', 'text', formatAlgorithm],
    ]));
}

// Estimates what the winners saved, from their speed-ups and their time in the run. No row counts twice.
function estimateSavedSeconds(verdicts) {
  const getSavedSeconds = row => {
    const speedUps = verdicts.filter(verdict => verdict.collective === row.collective &&
      verdict.winner.split(':')[0] === row.served_by.split(':')[0] && verdict.bytes >= row.min_bytes &&
      verdict.bytes <= (row.max_bytes ?? Infinity)).map(verdict => verdict.speed_up ?? 1);
    return speedUps.length ? row.seconds * (Math.min(...speedUps) - 1) : 0;
  };
  return Math.max(getSum(report.collectives.map(getSavedSeconds)), 0);
}

function drawTrials() {
  if (!report.trials?.calls && !report.trials?.verdicts.length) return;

  const {calls, lost_seconds: lostSeconds, verdicts} = report.trials;
  const savedSeconds = estimateSavedSeconds(verdicts);
  const saving = savedSeconds ? ` The winners saved about ${formatSeconds(savedSeconds)} over the first choices.` : '';
  addSection('trials', 'What tutti’s trials cost and saved',
    createHtml('p', {}, `${formatCount(calls)} of rank 0’s calls were trials, which cost ${formatSeconds(lostSeconds)}.${saving}`),
    createTable(verdicts.toSorted((a, b) => b.speed_up - a.speed_up), [
      ['Collective', 'text', verdict => verdict.collective],
      ['Size', 'number', verdict => verdict.bytes ? formatBytes(verdict.bytes) : 'any'],
      ['Ranks', 'number', verdict => formatCount(verdict.ranks)],
      ['First choice', 'text', verdict => verdict.priced],
      ['Winner', 'text', verdict => verdict.winner],
      ['Speed-up', 'number', verdict => verdict.speed_up?.toFixed(2) ?? '–'],
    ]));
}

for (const draw of [drawAdvice, drawRanks, drawTraffic, drawNetwork, drawCallSites, drawRegions, drawCalls, drawTrials]) {
  try {
    draw();
  } catch (error) {
    main.append(createHtml('p', {class: 'error'}, `A part of this report is malformed (${draw.name}: ${error.message}).`));
  }
}
