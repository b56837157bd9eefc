// Records one shopper's visit with Chromium. Arguments: the browser, the shop's URL and the HAR file to write.
const {chromium} = require('playwright-core');

const [executablePath, shop, path] = process.argv.slice(2);
const login = {user: 'shopper1', password: 'shopper1 & "more"'};

(async () => {
  const browser = await chromium.launch({executablePath});
  const context = await browser.newContext({recordHar: {path}});
  const page = await context.newPage();
  await page.goto(`${shop}/account`);
  await page.fill('[name=user]', login.user);
  await page.fill('[name=password]', login.password);
  await Promise.all([page.waitForURL('**/account'), page.evaluate(() => document.forms[0].submit())]);
  await page.evaluate(async login => {
    const headers = {'Content-Type': 'application/json'};
    const call = async (path, body) => (await fetch(path, {headers, method: body ? 'POST' : 'GET', body: JSON.stringify(body)})).json();
    headers.Authorization = `Bearer ${(await call('/api/token', login)).access_token}`;
    const product = await call(`/api/products/${(await call('/api/products')).items[3].id}`);
    const order = await call('/api/orders', {item: product.id, quantity: 1, buyer: login.user});
    while ((await call(`/api/orders/${order.id}`)).state !== 'packed');
  }, login);
  await context.close();
  await browser.close();
})();
