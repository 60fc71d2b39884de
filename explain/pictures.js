// Draws a fragment by thread, or a shared tile by bank. A picture is a small map of a bounded part of the tile, and a
// table of the cells around a cursor, so its cost does not grow with the tile. An element is its row-major position.

'use strict';

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function indicesOf(position, shape) {
  const indices = [];
  for (let axis = shape.length - 1; axis >= 0; --axis) {
    indices[axis] = position % shape[axis];
    position = Math.floor(position / shape[axis]);
  }
  return indices;
}

/** As [red, green, blue], at a saturation that dark text can be read on. */
function colorOf(hue, lightness) {
  const depth = 0.7 * Math.min(lightness, 1 - lightness);
  return [0, 8, 4].map(phase => {
    const k = (phase + hue / 30) % 12;
    return Math.round(255 * (lightness - depth * Math.max(-1, Math.min(k - 3, 9 - k, 1))));
  });
}

/** "0-3, 8, 12" */
function ranges(numbers) {
  const parts = [];
  numbers.forEach((number, i) => {
    if (numbers[i - 1] !== number - 1) parts.push(`${number}`);
    else if (numbers[i + 1] !== number + 1) parts[parts.length - 1] += `\u2013${number}`;
  });
  return parts.length > 8 ? `${parts.slice(0, 7).join(', ')}, \u2026, ${parts.at(-1)}` : parts.join(', ');
}

// A subject gives each element a group, which has a color, and says what there is to know of the element.

function fragmentSubject(data, shape) {
  const axes = JSON.parse(data.digits);
  const threads = Array.from({length: Number(data.threads)}, (_, thread) => thread);
  const holderOf = position => {
    const holder = {thread: 0, index: 0};
    indicesOf(position, shape).forEach((rest, axis) => {
      for (const [ofThread, size, stride] of axes[axis]) {
        holder[ofThread ? 'thread' : 'index'] += rest % size * stride;
        rest = Math.floor(rest / size);
      }
    });
    return holder;
  };
  const threadDigits = axes.flat().filter(([ofThread]) => ofThread);
  const firstCopy = thread =>
    threadDigits.reduce((sum, [, size, stride]) => sum + Math.floor(thread / stride) % size * stride, 0);
  return {
    perCell: 1,
    wrapAt: count => count > 1024 ? 128 : 32,
    colors: threads.map(thread =>
      colorOf((210 + (thread >> 5) * 137.5) % 360, 0.66 + 0.1 * (thread & 1) + 0.04 * ((thread >> 1) % 4))),
    groupOf: position => holderOf(position).thread,
    labels: {'thread': position => holderOf(position).thread, 'place in thread': position => holderOf(position).index},
    describe(position) {
      const {thread, index} = holderOf(position);
      const copies = threads.filter(other => firstCopy(other) === thread);
      return `is element ${index} of ` + (copies.length > 1 ? `threads ${ranges(copies)}` :
          `thread ${thread} (warp ${thread >> 5}, lane ${thread & 31})`);
    },
  };
}

function tileSubject(data) {
  const [size, offset, run] = [data.size, data.offset, data.run].map(Number);
  const starts = [0];  // Of the runs in one period of the pattern, and of the next period.
  for (const step of JSON.parse(data.steps)) starts.push(starts.at(-1) + step);
  const period = Math.max(starts.length - 1, 1);
  const addressOf = position => {
    const index = Math.floor(position * size / run);
    return offset + (Math.floor(index / period) * starts.at(-1) + starts[index % period]) * run + position * size % run;
  };
  const bankOf = position => (addressOf(position) >> 2) % 32;
  return {
    perCell: Math.max(Math.min(4, run) / size, 1),
    wrapAt: () => 128 / size,
    colors: Array.from({length: 32}, (_, bank) => colorOf(bank * 10.5, 0.72 + 0.06 * (bank & 1))),
    groupOf: bankOf,
    labels: {bank: bankOf},
    describe: position => `is at byte ${addressOf(position)} of shared memory, in ` +
        (size > 4 ? `banks ${bankOf(position)} and ${bankOf(position) + 1}` : `bank ${bankOf(position)}`),
  };
}

class Picture {
  constructor(figure) {
    this.shape = JSON.parse(figure.dataset.shape);
    this.subject = (figure.dataset.digits ? fragmentSubject : tileSubject)(figure.dataset, this.shape);
    this.count = this.shape.reduce((product, extent) => product * extent, 1);
    // One long line is wrapped. Otherwise all axes but the last make the rows.
    const long = this.shape.filter(extent => extent > 1);
    this.isWrapped = long.length < 2;
    this.columns = this.isWrapped ? Math.min(this.count, this.subject.wrapAt(this.count)) : long.at(-1);
    this.rows = Math.ceil(this.count / this.columns);
    this.perCell = this.columns % this.subject.perCell === 0 ? this.subject.perCell : 1;
    const isStack = long.length > 2 && long.at(-2) % 16 === 0;
    this.mapRows = this.rows <= 256 ? this.rows : Math.min(isStack ? long.at(-2) : 256, 256);
    this.cursor = 0;
    this.build(figure);
    this.listen();
    this.draw();
  }

  build(figure) {
    const name = figure.dataset.name;
    this.inputs = this.shape.map((extent, axis) =>
      element('input', {type: 'number', min: 0, max: extent - 1, ariaLabel: `Index ${axis} of ${name}`}));
    this.readout = element('output');
    const labels = Object.keys(this.subject.labels);
    this.choice = element('select', {ariaLabel: 'What the cells show', hidden: labels.length < 2},
        ...labels.map(label => element('option', {value: label}, `cells show the ${label}`)));
    this.canvas = element('canvas', {role: 'img', ariaLabel: `Map of ${name}`});
    this.frame = element('div');
    this.extent = element('small');
    this.overview =
        element('div', {className: 'overview'}, element('div', {className: 'map'}, this.canvas, this.frame), this.extent);
    this.zoom = element('div', {className: 'zoom', tabIndex: 0, role: 'application', ariaLabel: `Elements of ${name}`});
    figure.append(element('div', {className: 'readout'}, element('code', {}, `${name}(`), ...this.inputs,
                          element('code', {}, ')'), this.readout, this.choice),
                  element('div', {className: 'views'}, this.overview, this.zoom));
  }

  listen() {
    const clamp = (value, extent) => Math.max(0, Math.min(Math.floor(value) || 0, extent - 1));
    const moveTo = (row, column) => {
      this.cursor = clamp(clamp(row, this.rows) * this.columns + clamp(column, this.columns), this.count);
      this.draw();
    };
    for (const input of this.inputs) input.oninput = () => {
      this.cursor = this.shape.reduce((sum, extent, axis) => sum * extent + clamp(this.inputs[axis].value, extent), 0);
      this.draw(input);
    };
    this.choice.onchange = () => this.draw();
    this.canvas.onpointerdown = this.canvas.onpointermove = event => {
      if (event.buttons !== 1) return;
      const {top, left, height, width} = this.map;
      moveTo(top + clamp(event.offsetY / this.canvas.clientHeight * height, height),
             left + clamp(event.offsetX / this.canvas.clientWidth * width, width));
    };
    this.zoom.onpointerdown = this.zoom.onpointermove = ({target: {position}}) => {
      if (position !== undefined && position !== this.cursor) moveTo(position / this.columns, position % this.columns);
    };
    this.zoom.onkeydown = event => {
      const [down, right] = {
        ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -this.perCell], ArrowRight: [0, this.perCell],
        PageUp: [-16, 0], PageDown: [16, 0], Home: [0, -this.columns], End: [0, this.columns],
      }[event.key] ?? [];
      if (down === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      moveTo(Math.floor(this.cursor / this.columns) + down, this.cursor % this.columns + right);
    };
    addEventListener('resize', () => this.draw());
  }

  /** The part that holds the cursor, when the whole is cut into parts of that size. */
  part(height, width) {
    const top = Math.floor(this.cursor / this.columns / height) * height;
    const left = Math.floor(this.cursor % this.columns / width) * width;
    return {top, left, height: Math.min(height, this.rows - top), width: Math.min(width, this.columns - left)};
  }

  /** Leaves `typedInto` as the user has it. */
  draw(typedInto) {
    indicesOf(this.cursor, this.shape).forEach((index, axis) => {
      if (this.inputs[axis] !== typedInto) this.inputs[axis].value = index;
    });
    this.readout.textContent = this.subject.describe(this.cursor);
    this.overview.hidden = this.rows <= 16 && this.columns <= this.perCell * this.cellsIn(this.zoom.parentNode);
    const zoomed = this.part(16, this.perCell * this.cellsIn(this.zoom));
    this.drawZoom(zoomed);
    if (!this.overview.hidden) this.drawMap(zoomed);
  }

  cellsIn(node) {
    return [32, 16, 8].find(cells => 40 + cells * 28 <= node.clientWidth) ?? 4;
  }

  drawZoom({top, left, height, width}) {
    const {groupOf, colors, labels} = this.subject;
    const columns = Array.from({length: Math.ceil(width / this.perCell)}, (_, cell) => left + cell * this.perCell);
    const heads = columns.map(column => element('th', {}, `${this.isWrapped && this.rows > 1 ? '+' : ''}${column}`));
    const table = element('table', {}, element('tr', {}, element('th'), ...heads));
    for (let row = top; row < top + height; ++row) {
      const start = row * this.columns;
      const name = this.isWrapped ? start : indicesOf(start, this.shape.filter(extent => extent > 1)).slice(0, -1);
      const cells = columns.map(column => start + column).filter(position => position < this.count).map(position => {
        const cell = element('td', {position}, labels[this.choice.value](position));
        cell.style.background = `rgb(${colors[groupOf(position)]})`;
        cell.classList.toggle('alike', groupOf(position) === groupOf(this.cursor));
        cell.classList.toggle('cursor', position <= this.cursor && this.cursor < position + this.perCell);
        return cell;
      });
      table.append(element('tr', {}, element('th', {}, `${name}`), ...cells));
    }
    this.zoom.replaceChildren(table);
  }

  drawMap(zoomed) {
    const {top, left, height, width} = this.part(this.mapRows, 256);
    if (this.map?.top !== top || this.map.left !== left) {
      const groups = Int16Array.from({length: height * width}, (_, pixel) => {
        const position = (top + Math.floor(pixel / width)) * this.columns + left + pixel % width;
        return position < this.count ? this.subject.groupOf(position) : -1;
      });
      this.map = {top, left, height, width, groups};
    }
    const image = new ImageData(width, height);
    const marked = this.subject.groupOf(this.cursor);
    this.map.groups.forEach((group, pixel) => {
      if (group < 0) return;
      image.data.set(group === marked ? [16, 20, 26] : this.subject.colors[group], 4 * pixel);
      image.data[4 * pixel + 3] = 255;
    });
    Object.assign(this.canvas, {width, height}).getContext('2d').putImageData(image, 0, 0);
    this.canvas.style.cssText = `width: 100%; height: ${Math.max(Math.min(256 * height / width, 256), 24)}px`;
    const percent = (part, whole) => `${100 * part / whole}%`;
    Object.assign(this.frame.style, {
      top: percent(zoomed.top - top, height), height: percent(zoomed.height, height),
      left: percent(zoomed.left - left, width), width: percent(zoomed.width, width),
    });
    const span = (noun, first, count, all) =>
      count < all ? `${noun} ${first}\u2013${first + count - 1} of ${all}` : `all ${all} ${noun}`;
    this.extent.textContent = `${span('rows', top, height, this.rows)}, ${span('columns', left, width, this.columns)}`;
  }
}

/** Draws the picture once it is nearly in view, or the keyboard reaches it. */
function addPicture(figure) {
  const start = () => {
    watcher.disconnect();
    if (!figure.dataset.shape.match(/\b0\b/)) figure.picture ??= new Picture(figure);
  };
  const watcher = new IntersectionObserver(seen => seen.some(entry => entry.isIntersecting) && start(), {rootMargin: '100%'});
  watcher.observe(figure);
  figure.addEventListener('focusin', start);
}
