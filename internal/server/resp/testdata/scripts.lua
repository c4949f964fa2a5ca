return {1, 2.9, -2.9, 'x', true, false, {3, {}}, nil, 4}
return nil
return false
return {ok = 'FINE'}
return {err = 'MINE bad'}
return {1, {err = 'INNER bad'}, redis.status_reply('A B')}
return redis.error_reply('MINE bad')
return redis.error_reply('-MINE bad')
return redis.error_reply('bad')
return {double = 3.5}
return {map = {a = 1}}
return {set = {a = true}}
redis.setresp(3) return {true, false, redis.call('get', KEYS[1]) == nil}
return {KEYS, ARGV, #KEYS, #ARGV, type(ARGV[1])}
return {redis.call('get', KEYS[1]) == false, redis.call('set', KEYS[1], 1.5).ok, redis.call('mget', KEYS[1], KEYS[2])}
redis.call('mset', KEYS[1], 1e15, KEYS[2], 0.1) return redis.call('mget', unpack(KEYS))
redis.call('set', KEYS[1], 'x') redis.call('incr', KEYS[1]) redis.call('set', KEYS[2], 'never')
redis.call('set', KEYS[1], 'kept') error('boom')
error({err = 'MINE bad'})
redis.call('set', KEYS[1], 'x') return {redis.pcall('incr', KEYS[1]).err, pcall(redis.call, 'incr', KEYS[1])}
return redis.pcall('nosuch')
return redis.call()
return redis.call('get', {})
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return redis.call('subscribe', 'x')
return #redis.call('time')
return {redis.sha1hex(''), redis.log(redis.LOG_DEBUG, 'a', 1) or 0, redis.replicate_commands()}
return (
return nosuch
x = 1
function f() end
return {tostring(1e15), tostring(0.1 + 0.2), 1/3 .. '', 10 .. 2^53, tostring(1/0), tostring(nil), ARGV[1] + 1, -7 % 3}
return {tonumber('1e3'), tonumber(' 0x1f '), tonumber('z', 36), tonumber('1x') or 'no', tonumber('') or 'no', tonumber(false) or 'no'}
return ('%5d|%-5s|%05.1f|%x|%q|%%|%g|%c|%s|%i'):format(ARGV[1], 'a', 2.55, 255, 'a"\n', 1/3, 65, 1e100, 3.9)
return {('aBç'):upper(), ('aB'):lower(), ('abc'):reverse(), ('ab'):rep(ARGV[1]), ('abc'):sub(-2), string.char(72, 0), ('abc'):byte()}
return {{('a.b'):find('.', 1, true)}, {('hello'):find('l+')}, {('hello'):find('(l)(l)()', -4)}, {('a'):find('', 9)}, ('a'):find('b') or 0}
return {{('k=v;'):match('^(%w+)=(.-);$')}, ('f(a(b))c'):match('%b()'), ('THE (q) x'):match('%f[%l]%l'), ('abab'):match('(ab)%1'), ('a-]'):match('[]%-]+')}
return {{('hello'):gsub('', '-')}, {('a b'):gsub('(%S)', '<%1%0%%>')}, {('abc'):gsub('%w', {a = 1, b = false})}, {('aaa'):gsub('^a', 'b')}, {('abc'):gsub('.', string.upper, 2)}, {('abc'):gsub('b*', '.')}}
local t = {} for k, v in ('a=1, b=22'):gmatch('(%a)=(%d+)') do t[#t + 1] = k .. v end for w in ('ab'):gmatch('[^a]?') do t[#t + 1] = w end return t
return ('a'):find('[a')
return ('a'):find('(a')
local t = {3, 1} table.insert(t, 2) table.insert(t, 1, 9) table.sort(t) local s = table.concat(t, ',') table.sort(t, function(a, b) return a > b end) return {s, table.remove(t, 1), t}
local t, i = {1, 2}, 1 t[1], t[2] = t[2], t[1] i, t[i] = 2, 7 local a, b a, b = (function() return 4, 5 end)() return {t, i, a, b}
local log = {} local t = setmetatable({}, {__newindex = function(t, k, v) rawset(t, k, v * 2) end, __concat = function() return 'c' end, __index = {z = 3}}) t.a = 1 t.a = t.a + 1 return {t.a, t.z, 'a' .. 'b' .. t .. 'd'}
local o = {n = 1} function o:add(k) self.n = self.n + k return self end function o.get() return o.n end return o:add(2).get()
local function fact(n) if n < 2 then return 1 end return n * fact(n - 1) end return fact(10)
local function two() return 1, 2 end local function pass(...) return ... end return {{two(), two()}, {(two())}, {[two()] = 5}, 'x' .. two(), select('#', pass(nil, nil)), {a = two()}}
local n = 0 local function bump() n = n + 1 end pcall(error, 'x') bump() return n
return {xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}
local n = 0 for _, v in pairs({a = 1, 2}) do n = n + v end for _, v in ipairs({1, nil, 3}) do n = n + v end repeat local m = n n = n + 1 until m > 5 return {n, math.floor(2.5), math.max(1, ARGV[1]), math.random(1, 1)}
local n = 0 for i = '01', ARGV[1] do n = n + i end return {n, '0100' + 1, -'010', 010, 0x10, 1e2, math.abs('010'), ('%d'):format('010'), ('abcd'):sub(ARGV[1]), unpack({1, 2, 3}, ARGV[1])}
return 'x' + 1
local f pcall(function() local x = 41 f = function() return x + 1 end error('e') end) local a, b, c, d = 1, 2, 3, 4 return f()
local n = 0 local function bump() n = n + 1 end pcall(function() pcall(error) bump() error('x') end) bump() return n
return {{pcall(function(...) return select('#', ...), ... end, 1, 2)}, {pcall(pcall, math.max, 1, 2)}, {xpcall(function() return 1, 2 end, error)}, (pcall(nil)), (pcall(unpack, {}, 1, 1e6))}
