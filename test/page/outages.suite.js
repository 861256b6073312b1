import assert from 'node:assert/strict';

export default function outages(site) {
  it('says so when what it shows is out of date', async () => {
    await site.open();
    await site.node.stop('SIGKILL');
    await site.page.getByText('The status cannot be read').waitFor();
  });

  it('has asked its own origin alone, with the token in no URL, and refuses markup', async () => {
    const { requests, node, stack } = site;
    assert.deepEqual(
      requests.filter((url) => !url.startsWith(node.url) || url.includes(stack.env.QUAYSIDE_TOKEN)),
      [],
    );
    assert.deepEqual(site.complaints, []);
    const complaint = site.page.waitForEvent('console', (line) => line.text().includes('TrustedHTML'));
    await assert.rejects(site.page.evaluate('document.body.innerHTML = "<b>"'), /TrustedHTML/);
    await complaint;
    site.complaints.pop();
  });
}
