// The journey of shop.yaml, three times for each of four users.
import http from 'k6/http';
import {sleep} from 'k6';

export const options = {noCookiesReset: true, scenarios: {buy: {executor: 'per-vu-iterations', vus: 4, iterations: 3}}};
const shop = __ENV.SHOP, plain = {'Accept': '*/*', 'Accept-Encoding': 'gzip'}, json = {...plain, 'Content-Type': 'application/json'};
let token;

export default function () {
  const user = `shopper${__VU}`, password = `${user} & "more"`;
  if (!token) {
    const _csrf = http.get(`${shop}/login`, {headers: plain}).html().find('input[name=_csrf]').attr('value');
    http.post(`${shop}/login`, {user, password, _csrf}, {headers: plain});
    token = http.post(`${shop}/api/token`, JSON.stringify({user, password}), {headers: json}).json('access_token');
  }
  const items = http.get(`${shop}/api/products`, {headers: plain}).json('items'), Authorization = `Bearer ${token}`;
  sleep(0.1);
  const item = items[Math.floor(Math.random() * items.length)].id;
  const order = http.post(`${shop}/api/orders`, JSON.stringify({item, buyer: user}), {headers: {...json, Authorization}}).json('id');
  while (http.get(`${shop}/api/orders/${order}`, {headers: {...plain, Authorization}}).json('state') !== 'packed') sleep(0.01);
}
