import { useState } from 'preact/hooks';
import { sumOf } from '../../domain/grouping.js';
import { KEEP_REASONS } from '../../domain/keep-reasons.js';
import { formatBytes } from '../../domain/text.js';
import type { ForgetReport } from '../../jobs/past/forget-reports.js';
import { go, hrefWith, useAddress, usePage } from '../address.js';
import { post } from '../api.js';
import { Action, Actions, Unfinished } from '../components/action.js';
import { Time } from '../components/labels.js';
import { Card, Table } from '../components/layout.js';
import { Pager } from '../components/navigation.js';
import { amount, exactly } from '../format.js';

const PAGE_SIZE = 10;

export function Forget({ feed }: { feed: string }) {
  const { forget: day = '' } = useAddress().params;
  const [shown, setShown] = useState<ForgetReport & { day: string }>();

  async function preview(): Promise<void> {
    if (!day) throw new Unfinished('Choose a day first.');
    setShown({ ...(await post<ForgetReport>('history/forget', { feed, before: day, dry_run: true })), day });
    go(hrefWith({ page: undefined }), { replace: true });
  }

  return (
    <Card title="Forget old versions">
      <p class="quiet">
        This removes old files, their records and their changes for good. It keeps what the feed still needs, and
        changes nothing in the target.
      </p>
      <Actions>
        <label>
          Versions from before{' '}
          <input
            type="date"
            defaultValue={day}
            onInput={(event) => go(hrefWith({ forget: event.currentTarget.value }), { replace: true })}
          />
        </label>
        <Action label="Show what would go" needs="admin" act={preview} />
      </Actions>
      {shown?.day === day && <Preview report={shown} onDone={() => setShown(undefined)} />}
    </Card>
  );
}

function Preview({ report, onDone }: { report: ForgetReport; onDone: () => void }) {
  const { feed, before, removed, kept } = report;
  const start = (usePage() - 1) * PAGE_SIZE;
  const rows = [
    ...kept.map((version) => ({ ...version, fate: `Kept. ${KEEP_REASONS[version.reason]}` })),
    ...removed.map((version) => ({ ...version, fate: 'Would be removed' })),
  ];
  const going = amount(removed.length, 'version');
  const bytes = formatBytes(sumOf(removed, (version) => version.bytes));

  async function forget(): Promise<string> {
    await post('history/forget', { feed, before, expected: removed.length }).finally(onDone);
    return `Removed ${going} of ${feed}.`;
  }

  return (
    <>
      <p role="status">
        {`From before ${exactly(before)}, ${going} (${bytes}) would be removed, and ${amount(kept.length, 'version')} kept.`}
      </p>
      <Table
        label="Old versions"
        items={rows.slice(start, start + PAGE_SIZE)}
        keyOf={({ at, fate }) => at + fate}
        columns={[
          { title: 'Version', cell: ({ at }) => <Time at={at} exact /> },
          { title: 'File', kind: 'name', cell: ({ name }) => name ?? '–' },
          { title: 'Stages', cell: ({ stages }) => stages.join(', ') },
          { title: 'What happens', cell: ({ fate }) => fate },
        ]}
      />
      <Pager pageSize={PAGE_SIZE} total={rows.length} />
      {removed.length > 0 && (
        <Actions>
          <Action
            label={`Forget ${going}`}
            needs="admin"
            confirm={`Remove ${going} of ${feed} for good? This cannot be undone.`}
            act={forget}
          />
        </Actions>
      )}
    </>
  );
}
