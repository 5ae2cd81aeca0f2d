%% Message passing, a shared ETS table and file work, on as many schedulers as the VM was given.
%% Prints a checksum that does not depend on timing.
-module(erlang_work).
-export([main/1, steady/1]).

main([Directory, RoundsText]) ->
    Rounds = list_to_integer(RoundsText),
    Table = ets:new(shared, [public, {write_concurrency, true}]),
    %% Each process is bound to a scheduler. Left to itself, the VM sometimes gathers all on one,
    %% and the same work then takes a third of the time.
    Sink = spawn_opt(fun() -> sink(0) end, [{scheduler, 1}]),
    Jobs = [fun() -> ping(Sink, Rounds div 10) end || _ <- lists:seq(1, 8)]
        ++ [fun() -> count(Table, Rounds * 10) end || _ <- lists:seq(1, 4)]
        ++ [fun() -> copy(filename:join(Directory, integer_to_list(N)), Rounds div 500) end
            || N <- lists:seq(1, 4)],
    Monitors = [spawn_opt(Job, [monitor, {scheduler, N rem erlang:system_info(schedulers_online) + 1}])
                || {N, Job} <- lists:zip(lists:seq(1, length(Jobs)), Jobs)],
    [receive {'DOWN', Ref, _, _, Reason} -> normal = Reason end || {_, Ref} <- Monitors],
    Sink ! {total, self()},
    Pings = receive {pings, Count} -> Count end,
    io:format("~b ~b~n", [Pings, lists:sum([Value || {_, Value} <- ets:tab2list(Table)])]),
    halt().

sink(Count) ->
    receive
        {ping, From} -> From ! pong, sink(Count + 1);
        {total, From} -> From ! {pings, Count}
    end.

ping(_, 0) -> ok;
ping(Sink, Left) ->
    %% In batches, or the time would be that of waking a CPU.
    Batch = lists:seq(1, 50),
    [Sink ! {ping, self()} || _ <- Batch],
    [receive pong -> ok end || _ <- Batch],
    ping(Sink, Left - 1).

count(_, 0) -> ok;
count(Table, Left) ->
    Key = Left rem 1000,
    ets:update_counter(Table, Key, 1, {Key, 0}),
    ets:lookup(Table, Key),
    count(Table, Left - 1).

copy(_, 0) -> ok;
copy(Path, Left) ->
    Data = binary:copy(<<"mutrace">>, 500),
    ok = file:write_file(Path, Data),
    {ok, Data} = file:read_file(Path),
    ok = file:delete(Path),
    copy(Path, Left - 1).

%% Heavy on locks, and steady: on each scheduler, two processes hand a message back and forth, which
%% takes the run queue's mutex several times, and one counts in a table that all share.
steady([RoundsText]) ->
    Rounds = list_to_integer(RoundsText),
    Table = ets:new(shared, [public, {write_concurrency, true}]),
    Monitors = [spawn_opt(Job, [monitor, {scheduler, N}])
                || N <- lists:seq(1, erlang:system_info(schedulers_online)),
                   Job <- [fun() -> rally(spawn_opt(fun() -> sink(0) end, [{scheduler, N}]), Rounds) end,
                           fun() -> count(Table, Rounds div 4) end]],
    [receive {'DOWN', Ref, _, _, Reason} -> normal = Reason end || {_, Ref} <- Monitors],
    halt().

rally(_, 0) -> ok;
rally(Partner, Left) ->
    Partner ! {ping, self()},
    receive pong -> rally(Partner, Left - 1) end.
