import * as XLSX from '@e965/xlsx';

/** Written by another library than ours. Each sheet is its rows of cells. */
export function workbookOf(sheets: Record<string, unknown[][]>, bookType: XLSX.BookType = 'xlsx'): Buffer {
  const workbook = XLSX.utils.book_new();
  for (const [name, rows] of Object.entries(sheets))
    XLSX.utils.book_append_sheet(workbook, XLSX.utils.aoa_to_sheet(rows, { dense: true, UTC: true }), name);
  return XLSX.write(workbook, { type: 'buffer', bookType, bookSST: true, compression: true }) as Buffer;
}

interface Container {
  utils: { cfb_new(): unknown; cfb_add(archive: unknown, name: string, content: Buffer): void };
  write(archive: unknown, options: object): Uint8Array;
}

export function zipOf(entries: Record<string, string | Buffer>): Buffer {
  const container = XLSX.CFB as Container;
  const archive = container.utils.cfb_new();
  for (const [name, content] of Object.entries(entries))
    container.utils.cfb_add(archive, `/${name}`, Buffer.from(content));
  return Buffer.from(container.write(archive, { fileType: 'zip', type: 'buffer' }));
}
