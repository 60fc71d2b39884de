// Shows one kernel at a time, and links each line of its source to its CUDA and PTX.

const keywords = new Set(`asm auto bool break const constexpr continue double else extern float for goto if inline int
  long return short template unsigned using void volatile while`.split(/\s+/));

/** Colors an element that holds only text. */
function colorSyntax(node) {
  const parts = node.textContent.split(/(\/\/.*|"(?:[^"\\\n]|\\.)*"|[\w%$]+(?:\.\d\w*)?)/);
  node.textContent = '';
  for (const part of parts) {
    const kind = part.startsWith('//') ? 'comment' : /^".*"$/.test(part) ? 'string'
        : /^\d/.test(part) ? 'number' : keywords.has(part) ? 'keyword' : '';
    node.append(kind ? element('span', {className: kind}, part) : part);
  }
  node.normalize();
}

class Panes {
  constructor(section) {
    this.source = section.querySelector('.source');
    this.code = section.querySelector('.code');
    this.lines = [...this.source.querySelectorAll('.line')];
    this.pieces = [];
    this.place = 0;
    section.querySelectorAll('.text > code, [data-language="CUDA"] > span').forEach(colorSyntax);

    const keys = new Set([...this.code.querySelectorAll('[data-line]')].map(piece => piece.dataset.line));
    this.stops = this.lines.filter(line => keys.has(line.dataset.line) || line.querySelector('li'));
    this.stops.forEach((line, index) => { line.tabIndex = index === 0 ? 0 : -1; });
    this.source.addEventListener('focusin', event => {
      if (this.stops.includes(event.target) && event.target !== this.picked) this.pick(event.target);
    });
    this.source.addEventListener('keydown', event => this.onKey(event));
    section.addEventListener('click', event => this.onClick(event.target));
    this.show(this.code.querySelector('pre').dataset.language);
  }

  onKey(event) {
    const at = this.stops.indexOf(event.target);
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const line = {ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: this.stops.length - 1}[event.key];
    const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (step) this.step(step);
    else if (this.stops[line]) this.go(this.stops[line]);
    else return;
    event.preventDefault();
  }

  onClick(target) {
    const {show, step, go} = target.dataset;
    const piece = target.closest('pre > [data-line]');
    if (show) this.show(show);
    if (step) this.step(Number(step));
    if (go) this.go(this.lines[go]);
    if (piece && getSelection().isCollapsed) {
      this.pick(this.lines[piece.dataset.line], piece);
      this.picked.scrollIntoView({block: 'nearest'});
    }
    if (target.matches('.show-notes')) this.source.classList.toggle('without-notes', !target.checked);
  }

  go(line) {
    line.focus({preventScroll: true});
    line.scrollIntoView({block: 'nearest'});
  }

  show(language) {
    for (const button of this.code.querySelectorAll('[data-show]'))
      button.setAttribute('aria-pressed', button.dataset.show === language);
    for (const listing of this.code.querySelectorAll('pre')) listing.hidden = listing.dataset.language !== language;
    this.listing = this.code.querySelector('pre:not([hidden])');
    this.pick(this.picked);
  }

  /** Marks a line and its code. `clicked` is a piece of that code which is in view already. */
  pick(line, clicked) {
    for (const old of [this.picked, ...this.pieces]) old?.classList.remove('picked', 'current');
    this.picked = line;
    this.pieces = line ? [...this.listing.querySelectorAll(`[data-line="${line.dataset.line}"]`)] : [];
    if (line) for (const stop of this.stops) stop.tabIndex = stop === line ? 0 : -1;
    for (const node of [line, ...this.pieces]) node?.classList.add('picked');
    this.place = clicked ? this.pieces.indexOf(clicked) : 0;
    this.step(0, !clicked);
  }

  step(by, scrolls = true) {
    const count = this.pieces.length;
    this.pieces[this.place]?.classList.remove('current');
    this.place = count ? (this.place + by + count) % count : 0;
    const piece = this.pieces[this.place];
    piece?.classList.add('current');
    if (piece && scrolls) this.listing.scrollTop = piece.offsetTop - this.listing.clientHeight / 5;
    for (const button of this.code.querySelectorAll('[data-step]')) button.disabled = count < 2;
    const name = `line ${this.picked?.querySelector('span').textContent}`;
    this.code.querySelector('output').textContent = !this.picked ? '' : count ?
        `${name}: piece ${this.place + 1} of ${count}` : `${name} has no ${this.listing.dataset.language} of its own`;
  }
}

function addContents(section) {
  const links = [...section.querySelectorAll('h3')].map(heading => {
    heading.tabIndex = -1;
    const onclick = () => {
      heading.focus({preventScroll: true});
      heading.scrollIntoView();
    };
    return element('button', {className: 'link', onclick}, heading.textContent);
  });
  if (links.length > 1) section.querySelector('.figures').before(element('p', {className: 'contents'}, ...links));
}

const sections = [...document.querySelectorAll('.kernel')];
const linked = new Set();

function showKernel() {
  const shown = sections.find(section => `#${section.id}` === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== shown;
  for (const link of document.querySelectorAll('nav a')) link.setAttribute('aria-current', link.hash === `#${shown.id}`);
  if (linked.has(shown) || !shown?.querySelector('.panes')) return;
  linked.add(shown);
  new Panes(shown);
  addContents(shown);
  shown.querySelectorAll('figure').forEach(addPicture);
}

addEventListener('hashchange', showKernel);
showKernel();
