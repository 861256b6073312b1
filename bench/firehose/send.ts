import { equal } from 'node:assert/strict';
import { stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Quayside } from '../../client/index.js';
import { execute, findPeer, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { withRig } from './rig.js';

const BATCH = 10_000;

/** No peer takes messages, so the limit is to store the same bytes unread. */
export const send = (bench: Bench) =>
  withRig(0, async (rig) => {
    const { api, partner, stack } = rig;
    const count = bench.scaled(500_000);
    const messages = Array.from({ length: count }, (_, n) => ({ n, note: bench.bytes(90).toString('base64') }));
    const file = join(stack.folder, 'messages.ndjson');
    const save = () => writeFile(file, messages.map((message) => JSON.stringify(message)).join('\n'));
    const saving = await bench.median(() => rig.time(save));
    const rclone = await findPeer('rclone');
    const storing = await bench.median((run) =>
      rig.time(() => execute(rclone, ['copyto', file, `store:quayside/peer${run}`], { env: rcloneStoreEnv(stack) })),
    );

    const timeSending = (sendAll: (id: string) => Promise<unknown>) =>
      bench.median(async () => {
        const id = await api.create(partner);
        const taken = await rig.time(() => sendAll(id));
        const { window, backlog } = await api.status(id);
        equal(window.messages + backlog.unsealed_messages, count);
        return taken;
      });
    const what = `Send ${count.toLocaleString('en')} messages (${Math.round((await stat(file)).size / 1e6)} MB)`;
    bench.compare({
      what: `${what} from a file, by \`firehose send\``,
      ours: await timeSending((id) => stack.output(['firehose', 'send', id, file])),
      peers: { 'rclone, storing it unread': storing },
    });

    const library = new Quayside({ url: api.url, token: api.token });
    bench.compare({
      what: `${what} from objects, by the library`,
      ours: await timeSending(async (id) => {
        for (let first = 0; first < count; first += BATCH) await library.send(id, messages.slice(first, first + BATCH));
      }),
      peers: { 'JSON.stringify to a file, and rclone': saving + storing },
      note: `rclone alone ${storing.toFixed(2)} s`,
    });
  });
