import { placeOfSource, sourceSchema } from '#dist/jobs/sources/schema.js';
import { FTP_SERVERS } from '#dist/test/support/ftp-servers.js';

export const sourceOf = ({ connection, directory }, settings) => ({ ftp: { ...connection, directory, ...settings } });

export const connect = (server, settings, options = {}) =>
  placeOfSource(sourceSchema.parse(sourceOf(server, settings))).open(options);

export const countOf = (server, verb) => server.commands().filter((command) => command.split(' ')[0] === verb).length;

/** Calls `suite` in a `describe` for each of the named servers, with the function that starts it. */
export function describeWith(names, title, suite) {
  for (const name of names) {
    describe(`${title} with ${name}`, () => {
      before(function () {
        if (FTP_SERVERS[name].isInstalled) return;
        const missing = `${name} is missing. .ci/run installs it.`;
        if (process.env.CI === 'true') throw new Error(missing);
        console.log(`    ${missing}`);
        this.skip();
      });
      suite(FTP_SERVERS[name].start, name);
    });
  }
}

export const BOTH = Object.keys(FTP_SERVERS);
