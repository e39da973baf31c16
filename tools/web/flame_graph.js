// Zoom and search for the flame graph that tools/profile/flame_graph.c writes.
const graph = document.getElementById('graph');
const frameElements = [...graph.querySelectorAll('div')];
const getValue = frame => Number(frame.dataset.value);
const total = getValue(frameElements[0]);
const formatPercentage = value => (100 * value / (total || 1)).toFixed(1) + '%';

// Expands `target` and its ancestors to full width, and hides frames that are not its descendants.
function zoomToFrame(target) {
  for (const frame of frameElements) {
    const containsTarget = frame.contains(target);
    const fraction = containsTarget ? 1 : getValue(frame) / getValue(frame.parentNode);
    frame.style.width = 100 * fraction + '%';
    frame.style.display = containsTarget || target.contains(frame) ? '' : 'none';
  }
}

// Highlights the frames whose label contains `query`. Only outermost matches count toward the sum.
function highlightMatches(query) {
  let sum = 0, outerMatch = null;
  for (const frame of frameElements) {
    const label = frame.firstChild;
    const matches = query !== '' && label.textContent.toLowerCase().includes(query.toLowerCase());
    label.classList.toggle('match', matches);
    if (matches && !outerMatch?.contains(frame)) {
      outerMatch = frame;
      sum += getValue(frame);
    }
  }
  document.getElementById('found').textContent = query ? formatPercentage(sum) + ' matched' : '';
}

graph.onclick = ({target}) => target.matches('p') && zoomToFrame(target.parentNode);
graph.onmouseover = ({target}) => {
  if (!target.matches('p')) return;
  const detail = formatPercentage(getValue(target.parentNode)) + ' ' + target.textContent;
  document.getElementById('detail').textContent = target.title = detail;
};
document.getElementById('search').oninput = ({target}) => highlightMatches(target.value);
zoomToFrame(frameElements[0]);
