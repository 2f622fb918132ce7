// Splits the server's output into JSON lines and frames. A frame is a line `@PIPE KIND LENGTH`, and that many bytes.

const NEWLINE = 0x0a;

export interface Frames {
  onLine: (line: string) => void;
  /** A frame of output comes in as many pieces as it arrives in, and any other frame whole. */
  onFrame: (pipe: number, kind: string, body: Buffer) => void;
}

export class Splitter {
  readonly #to: Frames;
  /** The line or the body so far. */
  #parts: Buffer[] = [];
  #frame: { pipe: number; kind: string; missing: number } | undefined;

  constructor(to: Frames) {
    this.#to = to;
  }

  push(chunk: Buffer): void {
    let rest = chunk;
    while (rest.length > 0 || this.#frame?.missing === 0) rest = this.#frame ? this.#body(rest) : this.#line(rest);
  }

  #line(bytes: Buffer): Buffer {
    const newline = bytes.indexOf(NEWLINE);
    const end = newline < 0 ? bytes.length : newline;
    this.#parts.push(bytes.subarray(0, end));
    if (newline >= 0) {
      const line = this.#joined().toString();
      if (line.startsWith("@")) {
        const [, pipe, kind, length] = /^@(\d+) (\S+) (\d+)$/.exec(line) ?? [];
        if (kind === undefined) throw new SyntaxError(`${line.slice(0, 60)} is not the head of a frame`);
        this.#frame = { pipe: Number(pipe), kind, missing: Number(length) };
      } else {
        this.#to.onLine(line);
      }
    }
    return bytes.subarray(end + 1);
  }

  #body(bytes: Buffer): Buffer {
    const frame = this.#frame;
    if (!frame) return bytes;
    const piece = bytes.subarray(0, frame.missing);
    frame.missing -= piece.length;
    if (frame.missing === 0) this.#frame = undefined;
    this.#parts.push(piece);
    if (frame.missing === 0 || frame.kind === "stdout" || frame.kind === "stderr") {
      this.#to.onFrame(frame.pipe, frame.kind, this.#joined());
    }
    return bytes.subarray(piece.length);
  }

  #joined(): Buffer {
    const parts = this.#parts;
    this.#parts = [];
    return parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
  }
}
