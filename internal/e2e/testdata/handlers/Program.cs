// The two handlers of the sync-vs-async study. Each waits ?ms= on a pretend
// database with a pool of 200 connections.
var builder = WebApplication.CreateSlimBuilder(args);
builder.Logging.ClearProviders();
var app = builder.Build();
var database = new SemaphoreSlim(200);

app.MapGet("/blocking", (int ms = 5000) =>
{
    database.Wait();
    Thread.Sleep(ms);
    database.Release();
    return "ok";
});

app.MapGet("/async", async (int ms = 5000) =>
{
    await database.WaitAsync();
    await Task.Delay(ms);
    database.Release();
    return "ok";
});

app.Run();
