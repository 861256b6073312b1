import { hasMariaDb, MariaDb } from '#dist/test/support/mariadb.js';
import { Postgres } from '#dist/test/support/postgres.js';

/** What the shared suites need to know of each kind of server. In both, the default zone changes its clocks as Rome does. */
export const DIALECTS = [
  {
    name: 'PostgreSQL',
    isInstalled: true,
    async start() {
      const server = await Postgres.start();
      await server.query("alter database postgres set timezone = 'Europe/Rome'");
      return server;
    },
    namedZone: 'Europe/Rome',
    zoned: 'timestamptz',
    unzoned: 'timestamp',
    useUtc: "set timezone = 'UTC'",
    series: (count) => `generate_series(1, ${count}) as series (seq)`,
    sleep: (seconds) => `select pg_sleep(${seconds})::text as slept`,
    running: "select query as text from pg_stat_activity where state = 'active'",
    sessions: "select 1 from pg_stat_activity where application_name = 'quayside-query'",
    createUser: (name) => `create role ${name} login password 'pw-of-${name}'; grant pg_read_all_data to ${name}`,
    createWriter: `create function bump() returns int language sql as 'insert into counted values (1) returning n'`,
  },
  {
    name: 'MariaDB',
    isInstalled: hasMariaDb,
    start: () => MariaDb.start({ timezone: 'Europe/Rome', options: ['--log-bin=log', '--server-id=1'] }),
    namedZone: 'MET',
    zoned: 'timestamp(6) null',
    unzoned: 'datetime(6)',
    useUtc: "set time_zone = '+00:00'",
    series: (count) => `seq_1_to_${count}`,
    sleep: (seconds) => `select sleep(${seconds}) as slept from seq_1_to_2`,
    running: 'select info as text from information_schema.processlist where info is not null',
    sessions: "select 1 from information_schema.processlist where user = 'watcher'",
    createUser: (name) => `create user ${name} identified by 'pw-of-${name}'; grant select on shop.* to ${name}`,
    createWriter: `create function bump() returns int deterministic begin insert into counted values (1); return 1; end`,
  },
];

export const urlAs = (server, user, password = `pw-of-${user}`) =>
  server.url.replace(/\/\/[^@]*@/, `//${user}:${password}@`);
