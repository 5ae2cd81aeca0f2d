% One process reads an ETS table, and another keeps it out, for as long as the test wants.
-module(tables).
-export([main/0]).

main() ->
    Table = ets:new(stock, [public]),
    ets:insert(Table, [{Key, Key} || Key <- lists:seq(1, 100000)]),
    spawn(fun() -> look_up(Table) end),
    spawn(fun() -> expire(Table) end),
    stay_until_seen().

look_up(Table) ->
    ets:lookup(Table, 1),
    look_up(Table).

expire(Table) ->
    ets:select_delete(Table, [{{'_', 0}, [], [true]}]),
    expire(Table).

stay_until_seen() ->
    timer:sleep(20),
    case filelib:is_file("state0") of
        true -> stay_until_seen();
        false -> halt()
    end.
