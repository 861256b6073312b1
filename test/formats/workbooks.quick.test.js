import assert from 'node:assert/strict';
import fc from 'fast-check';
import { zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';

const relation = (id, type, target) => `<Relationship Id="${id}" Type="x/${type}" Target="${target}"/>`;

/** A workbook with its sheet's XML written out, as programs other than Excel do it. */
const workbookWith = (sheet, texts = '') =>
  zipOf({
    'xl/workbook.xml': '<workbook><sheets><sheet name="A &amp; B" r:id="a"/></sheets></workbook>',
    'xl/_rels/workbook.xml.rels': `<R>${relation('a', 'worksheet', 'a.xml')}${relation('b', 'sharedStrings', 'b.xml')}</R>`,
    'xl/a.xml': sheet,
    'xl/b.xml': `<sst>${texts}</sst>`,
  });
const cellsOf = async (...parts) => (await read(workbookWith(...parts), { header_row: 0 })).records.map(Object.values);

describe("a workbook's XML", () => {
  it('is read however it is spelled', async () => {
    const sheet = `\uFEFF<?xml version="1.0"?>\r\n<x:worksheet xmlns:x="u"><!-- <x:row><x:c><x:v>9</x:v></x:c></x:row> -->
      <x:row xmlns:r="u" note="a > b"><x:c t = 's'><x:v>1</x:v></x:c ><x:c s="0"/>
        <x:c xmlns:t="u"><x:f>A1&gt;2</x:f><x:v>1<!-- and -->2.50</x:v></x:c></x:row>
      <x:row r="2"/>
      <x:row r="7"><x:c r="A7" t="inlineStr"><x:v>0</x:v><x:is><x:t>a\r\nb&#13;<![CDATA[<&amp;>]]>_x0041_</x:t></x:is></x:c>
        <x:c r="C7" t="str"><x:f>""</x:f><x:v/></x:c></x:row></x:worksheet>`;
    const texts = '<si/><si><r><t>Caf&#xE9;</t></r>\n<r><t> 東</t></r><rPh><t>ひがし</t></rPh></si>';
    assert.deepEqual(await cellsOf(sheet, texts), [
      ['Café 東', '', '12.5'],
      ['a\nb\r<&amp;>A', '', ''],
    ]);
  });

  it('gives any text back, wherever a chunk ends', async () => {
    const text = fc.string({ unit: fc.constantFrom('a', ' ', '<', '>', '&', '"', ']', '\n', 'é', '😀') });
    const spellings = [
      (plain) => plain.replaceAll('&', '&amp;').replaceAll('<', '&lt;'),
      (plain) => plain.replace(/./gsu, (each) => `<![CDATA[${each}]]><?and?>`),
      (plain) => plain.replace(/./gsu, (each) => `&#${each.codePointAt(0)};<!--<t>-->`),
    ];
    const cases = fc.tuple(fc.array(text, { minLength: 1 }), fc.constantFrom(...spellings), fc.nat(200));
    const property = fc.asyncProperty(cases, async ([texts, spell, shift]) => {
      const rows = texts.map((each) => `<row><c r="A1" t="inlineStr"><is><t>.${spell(each)}</t></is></c></row>`);
      assert.deepEqual(
        (await cellsOf(`<w>${' '.repeat(2 ** 18 - shift)}${rows.join('')}</w>`)).flat(),
        texts.map((each) => `.${each}`),
      );
    });
    await fc.assert(property, { seed: 4, numRuns: 100 });
  });

  const row = '<row><c><v>1</v></c></row>';
  const refused = {
    'is cut short': `<w>${row}<row><c><v>2`,
    'tags do not match': `<w>${row}<row><c><v>2</c></row></w>`,
    'invalid XML entity': `<w>${row}<row><c t="str"><v>a & b</v></c></row></w>`,
    'declares a document type': `<!DOCTYPE w [<!ENTITY a "b">]><w>${row}</w>`,
    'has no quotes': `<w>${row}<row r=2></row></w>`,
    'has no column': `<w>${row}<row><c r="2"><v>1</v></c></row></w>`,
    'nested too deep': '<w>'.repeat(1e5),
    'longer than 16 MB': `<w>${row}<row><c><v>${'1'.repeat(17e6)}`,
  };
  for (const [cause, sheet] of Object.entries(refused))
    it(`is refused with "${cause}"`, () => assert.rejects(cellsOf(sheet), { type: 'BadData', message: RegExp(cause) }));
});

describe('a zip archive', () => {
  const archive = () => zipOf({ '_export/a.csv': 'a,b\n1,2\n' });

  it('may name its file by an absolute path', async () => {
    const absolute = Buffer.from(archive().toString('latin1').replaceAll('_export', '/export'), 'latin1');
    assert.deepEqual((await read(absolute)).records, [{ a: '1', b: '2' }]);
  });

  it('is refused if a byte has changed, or an entry outgrows its stated size', async () => {
    const [changed, outgrown] = [archive(), archive()];
    changed.write('7', changed.indexOf('1,2'));
    outgrown.writeUInt32LE(3, outgrown.lastIndexOf('_export/a.csv') - 22);
    await assert.rejects(read(changed), /damaged or cut short \(wrong checksum\)/);
    await assert.rejects(read(outgrown), /damaged or cut short/);
  });
});
