import { formatBytes } from '../../domain/text.js';
import type { FilePage, FileReport, FileStart, ListedFile } from '../../jobs/firehose/reports.js';
import type { FirehoseReport } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { Badge, Time, type Tone } from '../components/labels.js';
import { Card, Empty, Facts, Heading, Loaded, Table } from '../components/layout.js';
import { Choice, OlderPager, SearchBox } from '../components/navigation.js';
import { amount, exactly, number, whoIs } from '../format.js';
import { labelOf } from '../status.js';
import { useRead } from '../use-read.js';
import { FileActions } from './firehose-actions.js';
import { Problems } from './problems.js';
import './firehose-files.css';

const PAGE_FILES = 25;

const STATES: Record<FileReport['state'], [Tone, string]> = {
  waiting: ['busy', 'Waiting'],
  delivered: ['good', 'Delivered'],
  unconfirmed: ['warn', 'Unconfirmed'],
  set_aside: ['bad', 'Set aside'],
  dismissed: ['idle', 'Dismissed'],
};

const State = ({ state }: FileReport) => <Badge tone={STATES[state][0]}>{STATES[state][1]}</Badge>;

export function SentFiles({ firehose }: { firehose: FirehoseReport }) {
  const { id } = firehose;
  const { q: search, show: state, before } = useAddress().params;
  const reading = useRead<FilePage>(withQuery(`configs/${id}/files`, { search, state, before, limit: PAGE_FILES }));
  const options = Object.entries(STATES).map(([value, [, label]]): [string, string] => [value, label]);
  const tools = (
    <>
      <Choice label="State" options={[['', 'All files'], ...options]} />
      <SearchBox label="Search files" placeholder="Name, number or SHA-256" />
    </>
  );
  return (
    <Card id="files" title="Files" tools={tools}>
      {!state && <HeldLinks {...firehose} />}
      <Loaded reading={reading}>
        {({ files }) => (
          <Table
            label="Files"
            items={files}
            keyOf={(file) => file.number}
            empty={
              search || state || before
                ? 'No file matches.'
                : 'No file is waiting, and none was sent within the retention.'
            }
            columns={[
              {
                title: 'File',
                kind: 'name',
                cell: (file) => (
                  <>
                    <a href={href('firehose', { id, file: file.number })}>{file.path}</a>
                    <Notes id={id} file={file} />
                  </>
                ),
              },
              { title: 'No.', kind: 'number', cell: (file) => String(file.number) },
              { title: 'State', cell: (file) => <State {...file} /> },
              { title: 'When', cell: ({ at }) => <Time at={at} exact /> },
              { title: 'Size', kind: 'number', cell: (file) => <Size {...file} /> },
              { title: '', cell: (file) => <FileActions firehose={firehose} file={file} /> },
            ]}
          />
        )}
      </Loaded>
      <OlderPager older={reading.data?.before?.toString()} />
    </Card>
  );
}

/** A held file may lie many pages back. */
function HeldLinks({ id, unconfirmed_count: unconfirmed, set_aside_count: setAside }: FirehoseReport) {
  if (unconfirmed + setAside === 0) return null;
  return (
    <p class="dotted">
      {unconfirmed > 0 && (
        <a href={href('firehose', { id, show: 'unconfirmed' })}>Show {amount(unconfirmed, 'unconfirmed file')}</a>
      )}
      {setAside > 0 && (
        <a href={href('firehose', { id, show: 'set_aside' })}>Show {amount(setAside, 'set-aside file')}</a>
      )}
    </p>
  );
}

const Size = ({ bytes, rows }: FileReport) => (
  <>
    {formatBytes(bytes)}
    {rows !== undefined && <small>{amount(rows, 'row')}</small>}
  </>
);

function Notes({ id, file }: { id: string; file: ListedFile }) {
  const { state, copy_of: original, path_if_taken: otherPath, dropped_fields: dropped } = file;
  return (
    <>
      {original && (
        <small>
          Copy of <a href={href('firehose', { id, file: original })}>file {original}</a>, resent by{' '}
          {whoIs(file.resent_by ?? '', true)}
        </small>
      )}
      {state === 'waiting' && file.provisional && (
        <small>{`The name is not final. If it is taken, ${otherPath ? `the copy becomes ${otherPath}` : 'the file gets an index.'}`}</small>
      )}
      {state === 'unconfirmed' && (
        <small>Ask the partner. Dismiss it if it arrived, and resend it if it did not.</small>
      )}
      {file.reason && <small class="toned bad">{file.reason}</small>}
      {dropped && <small>No column for {dropped.join(', ')}</small>}
      {!file.available && <small>Its bytes are no longer stored.</small>}
    </>
  );
}

/** The view of one file, by its number. */
export function SentFile({ firehose, file: wanted }: { firehose: FirehoseReport; file: number }) {
  const { id } = firehose;
  const isNumber = Number.isSafeInteger(wanted) && wanted > 0;
  const path = withQuery(`configs/${id}/files`, { before: wanted + 1, limit: 1 });
  const reading = useRead<FilePage>(isNumber ? path : undefined);
  const file = reading.data?.files.find((one) => one.number === wanted);
  const missing = <Empty>This firehose has no such file. Its retention may be over.</Empty>;
  return (
    <>
      <Heading
        kind={
          <>
            File of <a href={href('firehose', { id })}>{labelOf(firehose)}</a>
          </>
        }
        title={file?.path ?? (isNumber ? `File ${wanted}` : 'File')}
        badge={file && <State {...file} />}
      >
        {file && <FileActions firehose={firehose} file={file} />}
      </Heading>
      {file?.state === 'waiting' && <Problems about="firehose" subject={id} />}
      <Card id="file">
        {isNumber ? (
          <Loaded reading={reading}>{() => (file ? <FileFacts id={id} file={file} /> : missing)}</Loaded>
        ) : (
          missing
        )}
      </Card>
      {file?.available && <Content id={id} file={wanted} />}
    </>
  );
}

function FileFacts({ id, file }: { id: string; file: ListedFile }) {
  const { state, feed, version } = file;
  return (
    <>
      <Facts
        facts={{
          Number: String(file.number),
          [state === 'waiting' ? 'Waiting since' : STATES[state][1]]: exactly(file.at),
          Size: amount(file.bytes, 'byte'),
          Rows: file.rows !== undefined && number(file.rows),
          'Made from': feed && version && <a href={href('version', { feed, at: version })}>{feed}</a>,
        }}
      />
      <div>
        <small>SHA-256</small>
        {file.sha256 ? <code>{file.sha256}</code> : 'None was recorded.'}
        <Notes id={id} file={file} />
      </div>
    </>
  );
}

const UNSHOWN = {
  encrypted: "The file is encrypted. Only the holder of the partner's key can read it.",
  binary: 'The file is not text. Download it to open it.',
};

function Content({ id, file }: { id: string; file: number }) {
  const reading = useRead<FileStart>(withQuery(`configs/${id}/files/start`, { file }), { once: true });
  return (
    <Card id="content" title="Content">
      <Loaded reading={reading}>
        {({ kind, text, has_more }) =>
          text === '' ? (
            <Empty>{kind === 'text' ? 'The file is empty.' : UNSHOWN[kind]}</Empty>
          ) : (
            <>
              {has_more && <p class="toned warn">This is only the start of the file. Download it to see the rest.</p>}
              <pre class="file-text" tabIndex={0} role="region" aria-label="Content of the file">
                {text}
              </pre>
            </>
          )
        }
      </Loaded>
    </Card>
  );
}
