import { deepEqual } from 'node:assert/strict';
import type { FaultServer } from '../support/fault-server.js';
import { filesIn, firehoseDocument, visiblePathsIn } from '../support/firehose-api.js';
import { parquetOf, SharedTable } from '../support/shared-table.js';
import type { Fault, SharingServer } from '../support/sharing-server.js';
import { until } from '../support/wait.js';

const ROWS_PER_FILE = 50;
const FAULTS: Fault[] = [429, 500, 'error after 200', 'cut'];

/** A shared table that keeps growing, behind a server that fails now and then. */
export class ShareTraffic {
  private readonly table = new SharedTable({ n: 'long' });
  private rows = 0;
  private faultCount = 0;

  constructor(
    private readonly sharing: SharingServer,
    private readonly partner: FaultServer,
    random: () => number,
  ) {
    sharing.faultFor = ({ kind }) => {
      sharing.requests.length = 0;
      if (kind === 'version' || random() > 0.05) return undefined;
      this.faultCount++;
      return FAULTS[Math.floor(random() * (kind === 'query' ? FAULTS.length : 2))];
    };
  }

  get firehose(): object {
    const input = this.sharing.share('soak', this.table, { scheduler: { seconds: 30 } });
    return { ...firehoseDocument(this.partner, {}, { retention: '2m' }), input };
  }

  async step(): Promise<void> {
    this.table.append(await parquetOf(`SELECT range AS n FROM range(${this.rows}, ${this.rows + ROWS_PER_FILE})`));
    this.rows += ROWS_PER_FILE;
  }

  /** Throws unless every row reached the partner exactly once. */
  async verify(): Promise<{ sharedRows: number; sharingFaults: number }> {
    const { folder } = this.partner;
    const arrived = () =>
      Object.values(filesIn(folder, visiblePathsIn(folder))).flatMap((text) =>
        text.split('\n').slice(1, -1).map(Number),
      );
    await until('every shared row has arrived', () => new Set(arrived()).size >= this.rows, 300_000);
    deepEqual(
      arrived().sort((a, b) => a - b),
      [...Array(this.rows).keys()],
    );
    return { sharedRows: this.rows, sharingFaults: this.faultCount };
  }
}
