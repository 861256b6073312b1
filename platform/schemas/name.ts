import { z } from 'zod';

/** Of a source, a feed or a business unit. It becomes part of keys and paths. */
export const nameSchema = z
  .string()
  .max(100)
  .regex(
    /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u,
    'a name holds letters, digits, "_", "-" and ".", and starts with neither of the last two',
  );
