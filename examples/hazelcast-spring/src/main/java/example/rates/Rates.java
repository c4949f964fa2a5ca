package example.rates;

import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Caches a slow lookup in the map "rates". Nothing here says whether Hazelcast or paygrid holds it. */
@SpringBootApplication
@EnableCaching
@RestController
public class Rates {
    private final AtomicInteger lookups = new AtomicInteger();

    public static void main(String[] args) {
        SpringApplication.run(Rates.class, args);
    }

    @GetMapping("/rates/{currency}")
    @Cacheable(cacheNames = "rates", sync = true)
    public String rate(@PathVariable String currency) {
        return currency + " from lookup " + lookups.incrementAndGet();
    }

    @DeleteMapping("/rates/{currency}")
    @CacheEvict("rates")
    public void forget(@PathVariable String currency) {}

    @DeleteMapping("/rates")
    @CacheEvict(cacheNames = "rates", allEntries = true)
    public void forgetAll() {}
}
