"""The journey of shop.yaml, three times for each of four users."""
import itertools
import random
import re
import time

import gevent
from locust import HttpUser, task
from locust.exception import StopUser

numbers, finished = itertools.count(1), itertools.count(1)


class Shopper(HttpUser):
    def on_start(self):
        self.user = f"shopper{next(numbers)}"
        login = {"user": self.user, "password": f'{self.user} & "more"'}
        csrf = re.search(r'name="_csrf" value="(\w+)"', self.client.get("/login").text)[1]
        self.client.post("/login", data={**login, "_csrf": csrf})
        self.bearer = {"Authorization": "Bearer " + self.client.post("/api/token", json=login).json()["access_token"]}

    @task
    def buy(self):
        for _ in range(3):
            item = random.choice(self.client.get("/api/products").json()["items"])["id"]
            time.sleep(0.1)
            order = self.client.post("/api/orders", json={"item": item, "buyer": self.user}, headers=self.bearer).json()["id"]
            while self.client.get(f"/api/orders/{order}", headers=self.bearer).json()["state"] != "packed":
                time.sleep(0.01)
        if next(finished) == 4:
            gevent.spawn(self.environment.runner.quit)
        raise StopUser
