import { z } from 'zod';
import { INPUTS } from '../../connectors/registry.js';
import { eitherOf } from '../../domain/text.js';
import { faultOfEnding, faultOfPath, faultOfTemplate } from './names.js';
import { deliveryShape, inputSchemas, OUTPUTS, type FirehoseDocument } from './schema.js';

/** A firehose as `quayside.yaml` has it, and how that becomes the document that the API takes. */

/** As it was written, with its variables and files filled in, and without defaults. */
export type Declaration = Record<string, unknown>;

export interface DeclaredFirehose {
  name: string;
  declaration: Declaration;
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** The API gives a firehose a UUID. Any other id is a name from `quayside.yaml`. */
export const isDeclaredId = (id: string): boolean => !UUID.test(id);

/** Every id is such a text, so it needs no escaping in a URL, a key or a workflow id. */
export const ID = /^\w[\w.-]{0,99}$/;

export const firehoseNameSchema = z
  .string()
  .regex(ID, 'a name may have up to 100 ASCII letters, digits, "_", "-" and ".", and must not start with "-" or "."')
  .refine(isDeclaredId, 'a name must not be a UUID, because those are the ids of firehoses that the API made');

const OUTPUT_KINDS = OUTPUTS.map(({ kind }) => kind);
const INPUT_KINDS = Object.keys(INPUTS);

const exactlyOneOf = (kinds: string[]) => (section: Declaration, context: z.RefinementCtx) => {
  const [kind, other] = kinds.filter((one) => section[one] !== undefined);
  if (!kind) context.addIssue({ code: 'custom', message: `give ${eitherOf(kinds)}` });
  if (other) context.addIssue({ code: 'custom', path: [other], message: `give either ${kind} or ${other}` });
};

/** Which of these an input needs depends on its kind. The document's schema checks that. */
const inputShape = Object.fromEntries(
  inputSchemas.flatMap(({ shape }) =>
    Object.entries<z.ZodType>(shape)
      .filter(([name]) => name !== 'type')
      .map(([name, setting]) => [name, setting.optional()]),
  ),
);

const placesShape = Object.fromEntries(
  OUTPUTS.map(({ kind, settingsShape, declared }) => [
    kind,
    (declared?.schema ?? z.strictObject(settingsShape))
      .optional()
      .describe('The firehose delivers to this place. Give exactly one place.'),
  ]),
);

export const declarationSchema = z
  .strictObject({
    input: z
      .strictObject(inputShape)
      .superRefine(exactlyOneOf(INPUT_KINDS))
      .optional()
      .describe(
        'The firehose reads rows from this input, and delivers them in addition to the messages that you send.',
      ),
    ...placesShape,
    ...deliveryShape,
  })
  .superRefine(exactlyOneOf(OUTPUT_KINDS))
  .superRefine(({ file }, context) => {
    const message = faultOfPath(file.path) ? undefined : (faultOfTemplate(file) ?? faultOfEnding(file));
    if (message) context.addIssue({ code: 'custom', path: ['file', 'path'], message });
  });

/** `declaration` has passed `declarationSchema`. */
export function documentOf({ name, declaration }: DeclaredFirehose): FirehoseDocument {
  const { kind, declared } = OUTPUTS.find((output) => output.kind in declaration)!;
  const { input, [kind]: place, ...delivery } = declaration as Record<string, Declaration | undefined>;
  const { output, settings } = declared?.outputOf(place!) ?? { settings: place };
  return {
    name,
    ...(input && { input: { type: INPUT_KINDS.find((one) => one in input)!.toUpperCase(), ...input } }),
    output: { type: kind.toUpperCase(), ...output, [kind]: { ...settings, ...delivery } },
  } as FirehoseDocument;
}

/** Where a declaration has the setting that its document has at `path`. */
export function declaredPathOf(path: PropertyKey[]): PropertyKey[] {
  if (path[0] !== 'output') return path;
  return path.slice(String(path[2]) in deliveryShape ? 2 : 1);
}

/** A message about a document, with each setting named as a declaration has it. */
export const inDeclaredTerms = (message: string): string =>
  message.replace(/\boutput(\.\w+)+/g, (path) => declaredPathOf(path.split('.')).join('.'));
