%% Message passing, a shared ETS table and file work, on as many schedulers as the VM was given.
%% Prints a checksum that does not depend on timing.
-module(erlang_work).
-export([main/1]).

main([Directory, RoundsText]) ->
    Rounds = list_to_integer(RoundsText),
    Table = ets:new(shared, [public]),
    Sink = spawn(fun() -> sink(0) end),
    Jobs = [fun() -> ping(Sink, Rounds * 4) end || _ <- lists:seq(1, 8)]
        ++ [fun() -> count(Table, Rounds * 10) end || _ <- lists:seq(1, 4)]
        ++ [fun() -> copy(filename:join(Directory, integer_to_list(N)), Rounds div 100) end
            || N <- lists:seq(1, 4)],
    Monitors = [spawn_monitor(Job) || Job <- Jobs],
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
    Sink ! {ping, self()},
    receive pong -> ping(Sink, Left - 1) end.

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
