// Code in a link: `#v1=`, then the code compressed with zlib and written in URL-safe base 64.
// A browser never sends this part of an address to the server.

const PREFIX = "#v1=";
const MOST_BYTES = 100_000;
const TOO_LONG = `A link holds at most ${MOST_BYTES / 1000} kB of code. Share this as a file.`;
const DAMAGED = "The code in this link is damaged or cut short. Ask for the whole link.";

export const holdsCode = (fragment) => /^#v\d+=/.test(fragment);

export async function fragmentOf(code) {
  const blob = new Blob([code]);
  if (blob.size > MOST_BYTES) throw new Error(TOO_LONG);
  const compressed = new Response(blob.stream().pipeThrough(new CompressionStream("deflate")));
  const bytes = new Uint8Array(await compressed.arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export async function codeIn(fragment) {
  if (!fragment.startsWith(PREFIX)) throw new Error("This link is for a newer playground.");
  let size = 0;
  const limit = new TransformStream({
    transform(chunk, output) {
      size += chunk.length;
      if (size > MOST_BYTES) throw new Error(TOO_LONG);
      output.enqueue(chunk);
    },
  });
  try {
    const base64 = fragment.slice(PREFIX.length).replaceAll("-", "+").replaceAll("_", "/");
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return await new Response(stream.pipeThrough(limit)).text();
  } catch {
    throw new Error(size > MOST_BYTES ? TOO_LONG : DAMAGED);
  }
}
