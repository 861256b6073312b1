import { z } from 'zod';

/** HTTP headers that a user gives. Neither a name nor a value can start another header. */
export const headersSchema = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
  z.string().regex(/^[\t -~]*$/, 'expected one line of ASCII'),
);
