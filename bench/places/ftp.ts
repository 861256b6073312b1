import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { FTP_SERVERS, type FtpServer } from '../../test/support/ftp-servers.js';
import { execute, findPeer, peakMemoryMb, type Bench, type Cases } from '../bench.js';
import { DIRECTORIES } from '../pull/directories.js';
import { timePeers, words, type Download } from './peers.js';
import { describeDelay, Rig, type Partner } from './rig.js';

type ServerName = keyof typeof FTP_SERVERS;

/** For Quayside and its peers alike. */
const CONNECTIONS = 8;

async function startFtpPartner(name: ServerName, roundTripMs: number): Promise<Omit<FtpServer, 'stop'> & Partner> {
  // lftp now and then fails to resume its TLS session, so vsftpd demands that of nobody here.
  const server = await FTP_SERVERS[name].start({ config: name === 'vsftpd' ? ['require_ssl_reuse=NO'] : [] });
  const { port, front, directory } = server;
  const proxy = roundTripMs > 0 ? await startDelayProxy({ port, front, roundTripMs, ownProcess: true }) : undefined;
  const connection = { ...server.connection, ...(proxy && { host: front.host }) };
  return {
    ...server,
    connection,
    sourceOf: (settings) => ({ ftp: { ...connection, directory, max_connections: CONNECTIONS, ...settings } }),
    stop: () => server.stop().then(() => proxy?.stop()),
  };
}

async function peersOf(
  { connection, directory, caFile }: Omit<FtpServer, 'stop'>,
  files: number,
): Promise<Record<string, Download>> {
  const { host, port, username, password } = connection;
  const [rclone, lftp] = await Promise.all([findPeer('rclone'), findPeer('lftp')]);
  const pass = (await execute(rclone, ['obscure', password])).trim();
  const script = [
    `set ssl:ca-file ${caFile}; set ftp:ssl-force yes; set ftp:ssl-protect-data yes; set ftp:prefer-epsv yes`,
    'set ftp:sync-mode off; set ftp:use-mdtm no; set ftp:use-size no; set pget:min-chunk-size 4M',
    `set net:connection-limit ${CONNECTIONS}; set xfer:buffer-size 1M`,
    `open -u ${username},${password} ftp://${host}:${port}`,
    `mirror --no-perms --parallel=${CONNECTIONS} ${files > 5 * CONNECTIONS ? '' : `--use-pget-n=${CONNECTIONS}`}`,
  ].join('; ');
  return {
    rclone: (local) =>
      execute(rclone, [
        'copy',
        `:ftp,host=${host},port=${port},user=${username},pass='${pass}',explicit_tls:${directory}`,
        local,
        '--config=',
        `--ca-cert=${caFile}`,
        ...words(`--transfers ${CONNECTIONS} --checkers ${CONNECTIONS} --ignore-checksum --no-check-dest --inplace`),
        ...words('--multi-thread-streams 0 --local-no-set-modtime'),
      ]),
    lftp: (local) =>
      execute(lftp, ['--norc', '-c', `${script} ${directory} ${local}`], { env: { LFTP_HOME: `${local}.lftp` } }),
  };
}

const firstPull =
  (directory: keyof typeof DIRECTORIES, roundTripMs: number, target?: number, server: ServerName = 'vsftpd') =>
  (bench: Bench) =>
    Rig.use(bench, DIRECTORIES[directory](bench), startFtpPartner(server, roundTripMs), async (rig) => {
      const ours = await bench.median(async () => rig.timeFirstRun(await rig.newSource()));
      const { peers, note } = await timePeers(bench, rig, await peersOf(rig.partner, rig.manifest.size));
      const what = `Pull ${directory} over FTPS from ${server}, ${describeDelay(roundTripMs)}`;
      bench.compare({
        what,
        ours,
        peers,
        target,
        note: `${note}; worker's peak: ${await peakMemoryMb(rig.worker.child.pid)} MB`,
      });
    });

export const ftpCases: Cases = {
  'ftp/mixed': firstPull('mixed', 40, 2),
  'ftp/small': firstPull('small', 40, 2),
  'ftp/big': firstPull('big', 40, 2),
  'ftp/loopback/mixed': firstPull('mixed', 0, 1),
  'ftp/loopback/small': firstPull('small', 0, 1),
  'ftp/loopback/big': firstPull('big', 0, 1),
  'ftp/proftpd/small': firstPull('small', 40, undefined, 'ProFTPD'),
};
