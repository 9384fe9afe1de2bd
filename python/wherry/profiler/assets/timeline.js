// Questions about memory, answered by replaying every change. Times are milliseconds.

function unpack(Type, base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Type(bytes.buffer);
}

function tensorFrom([bytes, role, savedFor, op, type, module, source, offset]) {
  return { bytes, role, savedFor, op, type, module, source, offset, count: 1 };
}

class Timeline {
  constructor(data) {
    this.roles = data.roles;
    this.kinds = data.kinds.map(tensorFrom);
    this.roleOf = this.kinds.map((kind) => data.roles.indexOf(kind.role));
    this.times = unpack(Float64Array, data.times);
    this.changes = unpack(Int32Array, data.changes);
    this.reserved = unpack(Float32Array, data.reserved);
    this.end = data.header.complete_until_ns / 1e6;
  }

  // The bytes of each role between two times. Of each of `bins` slices it keeps the highest
  // moment and the last, so that no peak is lost at any zoom.
  levels(from, to, bins) {
    const bytes = new Float64Array(this.roles.length);
    const points = [];
    let total = 0;
    let next = 0;
    const apply = () => {
      const change = this.changes[next++];
      const kind = Math.abs(change) - 1;
      const size = Math.sign(change) * this.kinds[kind].bytes;
      bytes[this.roleOf[kind]] += size;
      total += size;
    };
    const point = (time) => {
      const idle = next === 0 ? 0 : Math.max(this.reserved[next - 1] - total, 0);
      return { time, total, idle, bytes: bytes.slice() };
    };
    while (this.times[next] <= from) apply();
    points.push(point(from));
    for (let bin = 1; bin <= bins; bin++) {
      const limit = from + ((to - from) * bin) / bins;
      let highest = null;
      while (this.times[next] <= limit) {
        apply();
        if (!highest || total > highest.total) highest = point(this.times[next - 1]);
      }
      if (highest) points.push(highest, point(this.times[next - 1]));
    }
    points.push(point(to));
    return points;
  }

  aliveAt(time) {
    const counts = new Int32Array(this.kinds.length);
    for (let i = 0; this.times[i] <= time; i++) {
      counts[Math.abs(this.changes[i]) - 1] += Math.sign(this.changes[i]);
    }
    return this.kinds.flatMap((kind, i) =>
      counts[i] > 0 ? [{ ...kind, count: counts[i], bytes: counts[i] * kind.bytes }] : []);
  }

  // The arena's buffers between two times: at most `limit`, those that cover most of the map.
  buffers(from, to, limit) {
    const begins = new Map();
    const found = [];
    const close = (kind, time) => {
      const [begin, end] = [Math.max(begins.get(kind), from), Math.min(time, to)];
      if (begin < end) found.push({ kind, begin, end, area: (end - begin) * kind.bytes });
      begins.delete(kind);
    };
    for (let i = 0; this.times[i] <= to; i++) {
      const kind = this.kinds[Math.abs(this.changes[i]) - 1];
      if (kind.offset < 0) continue;
      if (this.changes[i] > 0) begins.set(kind, this.times[i]);
      else close(kind, this.times[i]);
    }
    for (const kind of [...begins.keys()]) close(kind, to);
    return found.sort((a, b) => b.area - a.area).slice(0, limit);
  }
}
