// Mocha loads this first. Code that runs in the tests' own process must not use the developer's proxy or AWS account.

for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) delete process.env[name];
process.env.AWS_EC2_METADATA_DISABLED = 'true';
// The SDK remembers a source that a test enabled. With no URL here, it cannot fall back to the real metadata address.
process.env.AWS_EC2_METADATA_SERVICE_ENDPOINT = 'none';

// The proxy itself stays, because the installers of the test servers may need it.
const exceptions = ['localhost', '127.0.0.0/8', '::1', process.env.no_proxy || process.env.NO_PROXY];
process.env.no_proxy = exceptions.filter(Boolean).join();

const NETWORK_VARIABLE = /^((https?|no)_proxy|NODE_EXTRA_CA_CERTS)$/i;

/** Runs `work` with these variables, and with none of the machine's own for a proxy or an authority. */
export async function withEnvironment<T>(variables: NodeJS.ProcessEnv, work: () => Promise<T>): Promise<T> {
  const before = { ...process.env };
  const become = (wanted: [string, string | undefined][]) => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, Object.fromEntries(wanted));
  };
  become([...Object.entries(before).filter(([name]) => !NETWORK_VARIABLE.test(name)), ...Object.entries(variables)]);
  try {
    return await work();
  } finally {
    become(Object.entries(before));
  }
}
