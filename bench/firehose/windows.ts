import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execute, findPeer, type Bench } from '../bench.js';
import type { Link } from '../pull/partner.js';
import { batchesOf, type MessageMaker } from './messages.js';
import { timeUploads } from './peers.js';
import { checkOrders, flush, NDJSON, withRig, type Rig } from './rig.js';

const MILLER = '"$0" --ijsonl --ocsv --ofs ";" cat "$1"';

/** Our file settings, and the shell command by which a script makes the same file. */
const OUTPUTS = {
  CSV: { file: {}, tools: 'Miller', command: MILLER },
  'gzipped CSV': { file: { gzip: true }, tools: 'Miller, gzip', command: `${MILLER} | gzip` },
  JSON: { file: { extension: 'json' }, tools: 'sed', command: `sed '1s/^/[/; $!s/$/,/; $s/$/]/' "$1"` },
};

const FLUSHES = {
  HTTP: ({ api }: Rig, id: string) => flush(api, id),
  '`firehose flush`': ({ stack }: Rig, id: string) => stack.output(['firehose', 'flush', id]),
};

interface Window extends Link {
  kind: string;
  maker: (bench: Bench) => MessageMaker;
  count: number;
  output?: keyof typeof OUTPUTS;
  flushBy?: (keyof typeof FLUSHES)[];
  target?: number;
}

/** From the flush to the delivered file, against a script that converts the same messages and uploads the result. */
export const flushed = (shape: Window) => (bench: Bench) =>
  withRig(shape.roundTripMs, (rig) => compare(bench, rig, shape), shape.server);

async function compare(bench: Bench, rig: Rig, shape: Window): Promise<void> {
  const { kind, maker, output = 'CSV', flushBy = ['HTTP'], target } = shape;
  const { api, partner, stack } = rig;
  const { file, tools, command } = OUTPUTS[output];
  const count = bench.scaled(shape.count);
  const batches = [...batchesOf(maker(bench), count, 1_000)];

  const [input, converted] = [join(stack.folder, 'messages.jsonl'), join(stack.folder, 'converted')];
  await writeFile(input, batches);
  const convert = ['-c', `${command} > "$2"`, await findPeer('mlr'), input, converted];
  const converting = await bench.median(() => rig.time(() => execute('sh', convert)));
  const uploads = await timeUploads(bench, rig, converted);
  const peers = Object.fromEntries(uploads.map(([peer, taken]) => [`${tools} and ${peer}`, converting + taken]));

  for (const [way, by] of flushBy.entries()) {
    const ours = await bench.median(async (run) => {
      const folder = `ours-${way}-${run}`;
      const id = await api.create(partner, { path: `${folder}/messages`, ...file });
      for (const batch of batches) await api.send(id, batch, NDJSON);
      const taken = await rig.time(() => FLUSHES[by](rig, id));
      await checkOrders(join(partner.folder, folder), count);
      return taken;
    });
    const what = `Flush by ${by} to delivered: ${count.toLocaleString('en')} ${kind} as ${output}, ${rig.link}`;
    const note = `${tools} alone ${converting.toFixed(1)} s; ${await rig.memory()}`;
    bench.compare({ what, ours, peers, target, note });
  }
}
